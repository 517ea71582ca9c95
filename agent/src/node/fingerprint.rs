//! What a node finds out about its machine.

use std::fs;

use berth_domain::{
    protocol::{Caller, NodeInfo, RESOURCES_ATTRIBUTE},
    spec::{Driver, Variables},
};
use rustix::thread::CapabilitySet;

use super::DataFolder;
use crate::{
    Settings,
    driver::docker::Engine,
    linux::{Explain, cgroup::Cgroup, has_capability},
};

/// For processors that do not tell their speed.
const ASSUMED_MEGAHERTZ: u32 = 1000;

/// Whether an agent that was started like this process could limit its tasks' memory. Either way, a sentence.
pub fn examine_cgroups() -> Result<String, String> {
    match Cgroup::available() {
        Some(Cgroup { limits_memory: true, version, path }) => {
            Ok(format!("memory is limited under {} (version {version})", path.display()))
        }
        Some(group) if group.has_memory_controller() => {
            Err(format!("{} holds other processes too", group.path.display()))
        }
        Some(group) => Err(format!("{} does not have the memory controller", group.path.display())),
        None => Err("this process may not write to its cgroup".to_owned()),
    }
}

/// Which container engine an agent would use, or why none. It blocks, so it must not be called in a runtime.
pub fn examine_engine() -> Result<String, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start a runtime")?;
    let found = runtime.block_on(Engine::default().connect())?;
    let product = if found.is_podman { "Podman" } else { "Docker" };
    Ok(format!("{product} {} at {}", found.version, found.socket.display()))
}

/// The name that this machine's node has by default, and its `unique.hostname`.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(super) fn describe(settings: &Settings, folder: &DataFolder, cgroup: Option<&Cgroup>) -> NodeInfo {
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let cpu = settings.cpu.unwrap_or_else(|| cores * megahertz());
    let kilobytes = || field("/proc/meminfo", "MemTotal", ':')?.strip_suffix(" kB")?.parse::<u64>().ok();
    let memory = settings.memory.unwrap_or_else(|| (kilobytes().unwrap_or(0) >> 10) as u32);
    // The whole size, since what is free changes, and every change of a node is a record.
    let disk = rustix::fs::statvfs(&folder.root).map_or(0, |disk| (disk.f_blocks * disk.f_frsize) >> 20);
    let address = settings.advertise.clone().unwrap_or_else(|| "127.0.0.1".to_owned());
    let may_confine = rustix::process::geteuid().is_root() && has_capability(CapabilitySet::SYS_ADMIN);
    let drivers = if may_confine { vec![Driver::RawExec, Driver::Exec] } else { vec![Driver::RawExec] };
    let system = rustix::system::uname();
    let release = |key| field("/etc/os-release", key, '=').unwrap_or_default().trim_matches('"').to_owned();
    let attributes = [
        ("berth.version", env!("CARGO_PKG_VERSION").to_owned()),
        ("cpu.arch", architecture().to_owned()),
        ("cpu.modelname", field("/proc/cpuinfo", "model name", ':').unwrap_or_default()),
        ("cpu.numcores", cores.to_string()),
        ("cpu.frequency", (cpu / cores).to_string()),
        ("cpu.totalcompute", cpu.to_string()),
        ("cpu.usablecompute", cpu.to_string()),
        ("kernel.name", "linux".to_owned()),
        ("kernel.arch", system.machine().to_string_lossy().into_owned()),
        ("kernel.version", system.release().to_string_lossy().into_owned()),
        ("memory.totalbytes", (u64::from(memory) << 20).to_string()),
        ("memory.limited", cgroup.is_some_and(|cgroup| cgroup.limits_memory).to_string()),
        ("node.class", settings.meta.get("node.class").cloned().unwrap_or_default()),
        ("node.pool", settings.meta.get("node.pool").cloned().unwrap_or_default()),
        ("os.name", release("ID")),
        ("os.version", release("VERSION_ID")),
        ("os.cgroups.version", cgroup.map(|cgroup| cgroup.version.to_string()).unwrap_or_default()),
        ("unique.hostname", host_name()),
        ("unique.network.ip-address", address.clone()),
        (RESOURCES_ATTRIBUTE, folder.resources()),
    ];
    let known = attributes.into_iter().filter(|(_, value)| !value.is_empty());
    let of_drivers = drivers.iter().map(|driver| (format!("driver.{driver}"), "1".to_owned()));
    NodeInfo {
        datacenter: if settings.datacenter.is_empty() { "dc1".to_owned() } else { settings.datacenter.clone() },
        address,
        cpu,
        memory,
        disk: disk.try_into().unwrap_or(u32::MAX),
        cores,
        attributes: known.map(|(name, value)| (name.to_owned(), value)).chain(of_drivers).collect(),
        drivers,
        meta: settings.meta.clone(),
        host_volumes: settings.host_volumes.iter().map(|(name, volume)| (name.clone(), volume.read_only)).collect(),
        host_networks: settings.host_networks.clone(),
    }
}

pub(super) fn with_engine(mut info: NodeInfo, version: &str) -> NodeInfo {
    info.drivers.push(Driver::Docker);
    for driver in [Driver::Docker, Driver::Podman] {
        info.attributes.insert(format!("driver.{driver}"), "1".to_owned());
        info.attributes.insert(format!("driver.{driver}.version"), version.to_owned());
    }
    info
}

pub(super) fn variables(caller: &Caller, info: &NodeInfo) -> Variables {
    let meta = |key, otherwise: &str| info.meta.get(key).map_or(otherwise, String::as_str).to_owned();
    let own = [
        ("node.unique.id", caller.agent.to_string()),
        ("node.unique.name", caller.node.to_string()),
        ("node.datacenter", info.datacenter.clone()),
        ("node.region", "global".to_owned()),
        ("node.class", meta("node.class", "")),
        ("node.pool", meta("node.pool", "default")),
    ];
    let mut variables = Variables::from(own.map(|(name, value)| (name.to_owned(), value)));
    for (prefix, values) in [("attr", &info.attributes), ("meta", &info.meta)] {
        variables.extend(values.iter().map(|(name, value)| (format!("{prefix}.{name}"), value.clone())));
    }
    variables
}

fn megahertz() -> u32 {
    let rated = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").ok();
    let rated = rated.and_then(|kilohertz| Some(kilohertz.trim().parse::<u32>().ok()? / 1000));
    let present = || Some(field("/proc/cpuinfo", "cpu MHz", ':')?.parse::<f64>().ok()?.round() as u32);
    rated.or_else(present).unwrap_or(ASSUMED_MEGAHERTZ)
}

/// By Go's names, which Nomad files use.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    }
}

fn field(file: &str, key: &str, separator: char) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(separator));
    fields.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}
