//! The rules of a task.

use super::{
    Checked, check_name, check_signal, check_variables, daemon, each, ensure, optional, service, stays_within, within,
};
use crate::spec::{Artifact, ChangeMode, Container, Driver, GroupSpec, JobSpec, MountKind, TaskSpec, Template};

/// A file's name has at most 255 bytes, and a task's name is part of several.
const LONGEST_NAME: usize = 200;
const MOST_FILES: usize = 256;
const MOST_LOG_FILES: u32 = 10_000;

pub(super) fn check(task: &TaskSpec, group: &GroupSpec, job: &JobSpec) -> Checked {
    let name = task.name.as_str();
    let is_folder = !name.contains('/') && !matches!(name, "." | ".." | "alloc") && name.len() <= LONGEST_NAME;
    ensure!(is_folder, "a task's name is its folder's: up to {LONGEST_NAME} bytes, with no /, and not ., .. or alloc");
    within("config", program(task))?;
    check_variables("env", &task.env)?;
    check_variables("meta", &task.meta)?;
    optional("user", &task.user, |user| check_name(user, "user"))?;
    optional("kill_signal", &task.kill_signal, check_signal)?;
    within("resources", resources(task))?;
    within("logs", logs(task))?;
    optional("restart", &task.restart, |policy| {
        ensure!(!policy.interval.is_zero(), "interval must be above 0");
        Ok(())
    })?;
    optional("dispatch_payload", &task.payload_file, |file| path_in_allocation("file", file, 0))?;
    each("template", &task.templates, MOST_FILES, template)?;
    each("artifact", &task.artifacts, MOST_FILES, artifact)?;
    each("volume_mount", &task.volume_mounts, MOST_FILES, |mount| {
        ensure!(task.driver != Driver::RawExec, "raw_exec mounts nothing; use the driver exec");
        ensure!(group.volumes.contains_key(&mount.volume), "the group declares no volume {:.60}", mount.volume);
        path_in_allocation("destination", &mount.destination, 0)
    })?;
    service::check_all(&task.services, group, Some(task))?;
    task.process.iter().try_for_each(|process| daemon::process(process))?;
    task.daemon.iter().try_for_each(|settings| daemon::check(settings, group, job))
}

fn program(task: &TaskSpec) -> Checked {
    ensure!(!task.command.iter().any(|word| word.contains('\0')), "the command holds a NUL");
    match (&task.container, task.driver.runs_containers()) {
        (Some(settings), true) => {
            ensure!(task.process.is_none() && task.daemon.is_none(), "a container takes no process or daemon settings");
            container(settings)
        }
        (None, true) => Err(format!("the driver {} needs a container with an image", task.driver).into()),
        (Some(_), false) => Err(format!("the driver {} runs no container", task.driver).into()),
        (None, false) => {
            let has_program = task.command.first().is_some_and(|program| !program.is_empty());
            ensure!(has_program || task.daemon.is_some(), "the driver {} needs a command", task.driver);
            Ok(())
        }
    }
}

fn container(container: &Container) -> Checked {
    ensure!(!container.image.is_empty(), "a container needs an image");
    let is_known = |key: &String| matches!(key.as_str(), "username" | "password" | "server_address");
    ensure!(container.auth.keys().all(is_known), "auth takes username, password and server_address");
    each("mount", &container.mounts, MOST_FILES, |mount| {
        ensure!(!mount.target.is_empty(), "it needs a target");
        ensure!(mount.kind != MountKind::Bind || !mount.source.is_empty(), "a bind mount needs a source");
        Ok(())
    })
}

fn resources(task: &TaskSpec) -> Checked {
    ensure!(task.cores == 0 || task.cpu == 0, "a task reserves cpu or cores, not both");
    let memory = task.memory;
    ensure!(task.memory_max.is_none_or(|most| most == 0 || most >= memory), "memory_max is below memory ({memory})");
    Ok(())
}

fn logs(task: &TaskSpec) -> Checked {
    ensure!((1..=MOST_LOG_FILES).contains(&task.logs.max_files), "max_files must be from 1 to {MOST_LOG_FILES}");
    ensure!(task.logs.max_file_size > 0, "max_file_size must be at least 1");
    Ok(())
}

/// An absolute path starts at the task's folder too, which is one level inside the allocation's.
fn path_in_allocation(key: &str, path: &str, levels_up: usize) -> Checked {
    ensure!(!path.is_empty(), "it needs a {key}");
    ensure!(stays_within(path, levels_up), "the {key} {path:.200} leads out of the task's folders");
    Ok(())
}

fn template(template: &Template) -> Checked {
    path_in_allocation("destination", &template.destination, 1)?;
    template.source.iter().try_for_each(|source| path_in_allocation("source", source, 1))?;
    ensure!(template.source.is_none() || template.data.is_empty(), "it takes data or source, not both");
    ensure!(template.permissions <= 0o7777, "perms has more than four octal digits");
    let needs_signal = template.change_mode == ChangeMode::Signal && template.change_signal.is_none();
    ensure!(!needs_signal, "the change_mode signal needs a change_signal");
    let mut delimiters = template.left_delimiter.iter().chain(&template.right_delimiter);
    ensure!(delimiters.all(|mark| (1..=32).contains(&mark.len())), "a delimiter has from 1 to 32 bytes");
    optional("change_signal", &template.change_signal, check_signal)
}

fn artifact(artifact: &Artifact) -> Checked {
    ensure!(Artifact::is_over_http(&artifact.source), "a source that is not http or https is not supported");
    path_in_allocation("destination", &artifact.destination, 1)?;
    if let Some(format) = artifact.archive.as_deref().filter(|format| *format != "false") {
        let known = Artifact::ARCHIVES;
        ensure!(known.contains(&format), "the archive format {format:.40} is not supported: use {}", known.join(", "));
    }
    if let Some(checksum) = artifact.checksum.as_deref().filter(|checksum| !checksum.contains("${")) {
        let (kind, digits) = checksum.split_once(':').unwrap_or(("", checksum));
        let fits = matches!(
            (kind, digits.len()),
            ("md5" | "", 32) | ("sha1" | "", 40) | ("sha256" | "", 64) | ("sha512" | "", 128)
        );
        ensure!(
            fits && hex::decode(digits).is_ok(),
            "the checksum is not md5:, sha1:, sha256: or sha512: and its digits"
        );
    }
    Ok(())
}
