//! The block `task`.

use berth_domain::{
    Name, Span,
    spec::{
        Driver, GroupSpec, Lifecycle, LogRotation, Network, ProcessSettings, RestartPolicy, TaskSpec, VolumeMount,
        signal_name,
    },
};

use super::{
    NO_CONSUL, NO_IDENTITY, NO_VAULT, container, files, network, placement, policy, read_each,
    service::{self, Owner},
};
use crate::{
    hcl::{Block, Fate},
    source::{Fault, Notes},
};

const LONGEST_KILL_TIMEOUT: Span = Span::seconds(30);
const FATES: &[(&str, Fate)] = &[
    ("vault", NO_VAULT),
    ("secret", NO_VAULT),
    ("csi_plugin", Fate::Refused("use host volumes")),
    ("consul", NO_CONSUL),
    ("kind", NO_CONSUL),
    ("identity", NO_IDENTITY),
    ("scaling", Fate::Ignored("there is no autoscaler")),
    ("action", Fate::Ignored("run the command with berth exec")),
    ("schedule", Fate::Obstacle("use a periodic job")),
];
const RESOURCES_FATES: &[(&str, Fate)] = &[
    ("device", Fate::Refused("put devices in a pool, and ask for one with a lease block")),
    ("disk", Fate::Ignored("the group's ephemeral_disk reserves space")),
    ("iops", Fate::Ignored("disk operations are not reserved")),
    ("numa", Fate::Ignored("cores are reserved, but tasks are not pinned to them")),
    ("secrets", Fate::Ignored("the secrets folder has no size of its own")),
];
const OWN_NAMESPACES: Fate = Fate::Ignored("the driver exec always has its own namespaces, and raw_exec never");
const OWN_CGROUP: Fate = Fate::Unconfined("the agent chooses the cgroup");
const PROCESS_FATES: &[(&str, Fate)] = &[
    ("pid_mode", OWN_NAMESPACES),
    ("ipc_mode", OWN_NAMESPACES),
    ("cap_add", Fate::Ignored("a task gets no more capabilities than its user has")),
    ("cap_drop", Fate::Unconfined("run the task as a user who is not root")),
    ("cgroup_v1_override", OWN_CGROUP),
    ("cgroup_v2_override", OWN_CGROUP),
    ("denied_envvars", Fate::Unconfined("leave the variables out of the job")),
];

/// Adds the task to the group, and with it the ports and the rules of placement that it declares.
pub(super) fn add(
    mut block: Block,
    job: &Name,
    group: &mut GroupSpec,
    mut restart: RestartPolicy,
    notes: &mut Notes,
) -> Result<(), Fault> {
    let name = block.label()?;
    policy::restart(&mut block, &mut restart, notes)?;
    let mut task = TaskSpec {
        driver: driver(&mut block)?,
        env: block.variables("env")?,
        meta: block.variables("meta")?,
        user: block.text("user")?,
        restart: Some(restart),
        kill_signal: signal(&mut block, "kill_signal")?,
        shutdown_delay: block.or_default("shutdown_delay")?,
        logs: block.one("logs")?.map(logs).transpose()?.unwrap_or_default(),
        lifecycle: block.one("lifecycle")?.map(lifecycle).transpose()?,
        leader: block.or_default("leader")?,
        services: service::read_all(&mut block, &Owner { job, group: &group.name, task: Some(&name) }, notes)?,
        templates: read_each(block.all("template"), notes, files::template)?,
        artifacts: read_each(block.all("artifact"), notes, files::artifact)?,
        payload_file: block.one("dispatch_payload")?.map(payload_file).transpose()?,
        name,
        ..TaskSpec::default()
    };
    kill_timeout(&mut block, &mut task, notes)?;
    group.constraints.extend(placement::constraints(&mut block)?);
    group.affinities.extend(placement::affinities(&mut block)?);
    if let Some(resources) = block.one("resources")? {
        read_resources(resources, &mut task, &mut group.network, notes)?;
    }
    if task.driver == Driver::RawExec {
        block.dispose(&[("volume_mount", Fate::Obstacle("raw_exec mounts nothing; use the driver exec"))], notes)?;
    }
    task.volume_mounts = read_each(block.all("volume_mount"), notes, volume_mount)?;
    let config = block.object("config")?;
    block.finish_with(FATES, notes)?;
    read_config(config.ok_or_else(|| block.missing("config"))?, &mut task, &group.network, notes)?;
    group.tasks.push(task);
    Ok(())
}

fn driver(block: &mut Block) -> Result<Driver, Fault> {
    let at = block.place_of("driver");
    let name: String = block.required("driver")?;
    name.parse().map_err(|_| at.fault(format!("the driver {name:.60} is not supported: use docker, exec or raw_exec")))
}

pub(super) fn command(block: &mut Block) -> Result<Vec<String>, Fault> {
    Ok(block.text("command")?.into_iter().chain(block.or_default::<Vec<String>>("args")?).collect())
}

pub(super) fn signal(block: &mut Block, key: &'static str) -> Result<Option<String>, Fault> {
    let at = block.place_of(key);
    let known = |word: String| signal_name(&word).ok_or_else(|| at.fault(format!("{key}: {word:.40} is not a signal")));
    block.text(key)?.map(known).transpose()
}

fn kill_timeout(block: &mut Block, task: &mut TaskSpec, notes: &mut Notes) -> Result<(), Fault> {
    let at = block.place_of("kill_timeout");
    block.update("kill_timeout", &mut task.kill_timeout)?;
    if task.kill_timeout > LONGEST_KILL_TIMEOUT {
        task.kill_timeout = LONGEST_KILL_TIMEOUT;
        notes.notice(at, format!("kill_timeout is cut to {LONGEST_KILL_TIMEOUT}, as Nomad cuts it"));
    }
    Ok(())
}

/// Nomad reads `config` only when the task starts, so a file with a wrong one is valid but cannot be run.
fn read_config(mut config: Block, task: &mut TaskSpec, network: &Network, notes: &mut Notes) -> Result<(), Fault> {
    let read = if task.driver.runs_containers() {
        task.command = command(&mut config)?;
        let container = task.container.insert(Box::default());
        container.image = config.required("image")?;
        container::read(&mut config, task, network, notes)
    } else {
        task.command = vec![config.required("command")?];
        task.command.extend(config.or_default::<Vec<String>>("args")?);
        process(&mut config, task, notes)
    };
    match read {
        Ok(()) => config.leftovers().take(10).for_each(|fault| notes.obstacle(fault.at, fault.message)),
        Err(fault) => notes.obstacle(fault.at, fault.message),
    }
    Ok(())
}

fn process(config: &mut Block, task: &mut TaskSpec, notes: &mut Notes) -> Result<(), Fault> {
    let process = ProcessSettings {
        working_directory: config.text("work_dir")?,
        oom_score_adjust: config.optional("oom_score_adj")?,
        ..ProcessSettings::default()
    };
    task.process = (process != ProcessSettings::default()).then(|| Box::new(process));
    config.dispose(PROCESS_FATES, notes)
}

fn read_resources(
    mut block: Block,
    task: &mut TaskSpec,
    network: &mut Network,
    notes: &mut Notes,
) -> Result<(), Fault> {
    task.cores = block.or_default("cores")?;
    task.cpu = block.optional("cpu")?.unwrap_or(if task.cores > 0 { 0 } else { task.cpu });
    block.update("memory", &mut task.memory)?;
    task.memory_max = match block.attribute("memory_max") {
        Some(unlimited) if unlimited.value.integer() == Ok(-1) => Some(0),
        Some(limit) => Some(limit.read()?).filter(|limit| *limit > 0),
        None => None,
    };
    for ports in block.all("network") {
        network::read_in_task(ports, &task.name, network, notes)?;
    }
    block.finish_with(RESOURCES_FATES, notes)
}

fn logs(mut block: Block) -> Result<LogRotation, Fault> {
    let disabled = block.or_default::<bool>("disabled")? | (block.optional("enabled")? == Some(false));
    let mut logs = LogRotation { disabled, ..LogRotation::default() };
    block.update("max_files", &mut logs.max_files)?;
    block.update("max_file_size", &mut logs.max_file_size)?;
    block.finish().map(|()| logs)
}

fn lifecycle(mut block: Block) -> Result<Lifecycle, Fault> {
    let lifecycle = Lifecycle { hook: block.required("hook")?, sidecar: block.or_default("sidecar")? };
    block.finish().map(|()| lifecycle)
}

fn payload_file(mut block: Block) -> Result<String, Fault> {
    let file = block.required("file")?;
    block.finish().map(|()| file)
}

fn volume_mount(mut block: Block, notes: &mut Notes) -> Result<VolumeMount, Fault> {
    let mount = VolumeMount {
        volume: block.required("volume")?,
        destination: block.required("destination")?,
        read_only: block.or_default("read_only")?,
    };
    block.attributes.retain(|attribute| attribute.name != "propagation_mode" || attribute.value != "private".into());
    let fates = [
        ("propagation_mode", Fate::Ignored("mounts are private")),
        ("selinux_label", Fate::Ignored("a volume keeps its label")),
    ];
    block.finish_with(&fates, notes).map(|()| mount)
}
