//! The drivers `raw_exec` and `exec`, and daemons.

mod condition;
mod confinement;
mod directories;
mod exec;

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use berth_domain::spec::{Driver, ProcessSettings, Variables};

pub(super) use self::exec::exec;
use super::{Run, stopping};
use crate::{
    allocation::Tenant,
    linux::user::{User, find_group},
    supervisor::message::{Credentials, DaemonPlan, ProgramPlan, Setting, Work},
    task::{Outcome, Scope},
};

pub(super) fn work(run: &Run) -> Result<Work, Outcome> {
    let (spec, scope) = (run.spec(), run.scope()?);
    if let Some(daemon) = &spec.daemon {
        condition::check(&daemon.conditions)?;
    }
    let (setting, stopping) = (setting(run, &scope)?, stopping(spec));
    let transient = directories::make(run)?;
    Ok(match spec.daemon.clone() {
        Some(daemon) => {
            // Not every program can use an abstract name, but a path may be out of another user's reach.
            let is_in_reach = setting.credentials.is_none() && setting.sandbox.is_none();
            let notify_path = is_in_reach.then(|| run.folder().part("notify"));
            Work::Daemon(Box::new(DaemonPlan { setting, daemon: *daemon, stopping, notify_path, transient }))
        }
        None => {
            let mut command = scope.fill_strictly(&spec.command)?;
            if let Some(program) = command.first_mut() {
                *program = own_program(run, program).unwrap_or_else(|| program.clone());
            }
            Work::Program(Box::new(ProgramPlan { setting, command, timeout: None, stopping }))
        }
    })
}

fn settings(run: &Run) -> ProcessSettings {
    run.spec().process.as_deref().cloned().unwrap_or_default()
}

fn setting(run: &Run, scope: &Scope) -> Result<Setting, String> {
    let (settings, is_isolated) = (settings(run), run.spec().driver == Driver::Exec);
    let home = if is_isolated { PathBuf::from(confinement::HOME) } else { run.folder().path() };
    let folder = match (settings.working_directory.as_deref(), &run.spec().daemon) {
        (Some("~"), _) => user(run)?.home.into(),
        (Some(path), Some(_)) => path.into(),
        (Some(path), None) => home.join(scope.fill_strictly(&path.to_owned())?),
        (None, Some(_)) => "/".into(),
        (None, None) => home,
    };
    Ok(Setting {
        env: scope.env.clone(),
        folder,
        folder_optional: settings.working_directory_optional,
        credentials: credentials(run)?,
        umask: settings.umask,
        nice: settings.nice,
        oom_score_adjust: settings.oom_score_adjust,
        no_new_privileges: settings.no_new_privileges || is_isolated,
        cgroup: run.node().cgroup_of(&run.name()),
        sandbox: confinement::sandbox(run, scope, &settings)?,
        inside: None,
        limits: settings.limits,
    })
}

pub(super) fn base_env(run: &Run) -> Result<Variables, String> {
    let mut env = run.node().base_env(&user(run)?);
    if run.spec().daemon.is_some() {
        env.insert("INVOCATION_ID".to_owned(), format!("{}{:016x}", run.assignment.id, run.number));
    } else if run.spec().driver == Driver::Exec {
        env.insert("HOME".to_owned(), confinement::HOME.to_owned());
    }
    env.extend(directories::variables(run));
    Ok(env)
}

pub(super) fn tenant(run: &Run) -> Result<Tenant, String> {
    Ok(credentials(run)?.map_or(Tenant::Agent, |Credentials { uid, gid, .. }| Tenant::User { uid, gid }))
}

fn user(run: &Run) -> Result<User, String> {
    match (run.spec().user.as_deref(), run.spec().driver) {
        (name, Driver::Exec) => match User::find(name.unwrap_or("nobody"))? {
            User { uid: 0, .. } => {
                Err("the driver exec runs nothing as root; name another user, or use raw_exec".to_owned())
            }
            user => Ok(user),
        },
        (Some(name), _) => User::find(name),
        (None, _) => Ok(run.node().user.clone()),
    }
}

/// None if they are the agent's own.
fn credentials(run: &Run) -> Result<Option<Credentials>, String> {
    let (user, own, settings) = (user(run)?, &run.node().user, settings(run));
    let gid = settings.group.as_deref().map_or(Ok(user.gid), find_group)?;
    if (user.uid, gid) == (own.uid, own.gid) && settings.supplementary_groups.is_empty() {
        return Ok(None);
    } else if own.uid != 0 {
        return Err(format!("cannot run as {} in group {gid}: the agent runs as {}, not as root", user.name, own.name));
    }
    let further = settings.supplementary_groups.iter().map(|name| find_group(name));
    let groups = user.groups(gid).into_iter().map(Ok).chain(further).collect::<Result<_, _>>()?;
    Ok(Some(Credentials { uid: user.uid, gid, groups }))
}

/// A program that came as an artifact or a template is found before those on the `PATH`, and is made executable.
fn own_program(run: &Run, program: &str) -> Option<String> {
    let (folder, is_isolated) = (run.folder(), run.spec().driver == Driver::Exec);
    let candidates = match Path::new(program) {
        path if path.is_relative() => vec![format!("local/{program}"), program.to_owned()],
        path if is_isolated || path.starts_with(&folder.allocation.root) => vec![program.to_owned()],
        _ => return None,
    };
    let (path, file, mode) = candidates.into_iter().find_map(|path| {
        let file = folder.locate(&path).open().ok()?;
        let mode = file.metadata().ok().filter(|metadata| metadata.is_file())?.permissions().mode();
        Some((path, file, mode))
    })?;
    if mode & 0o111 == 0 {
        file.set_permissions(PermissionsExt::from_mode(mode | ((mode & 0o444) >> 2))).ok();
    }
    let home = if is_isolated { PathBuf::from(confinement::HOME) } else { folder.path() };
    Some(home.join(path).display().to_string())
}
