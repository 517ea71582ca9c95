//! The request that creates a container.

use std::{collections::BTreeMap, path::Path};

use berth_domain::spec::{Container, GroupSpec, MountKind, NetworkMode, TaskSpec, Variables};
use bollard::models::ContainerCreateBody;
use rustix::{
    process::{Resource, getrlimit},
    thread::CapabilitySet,
};
use serde_json::{Value, json};

use super::{has_own_network, leftovers, network_name};
use crate::{
    driver::Run,
    files::read_text,
    linux::{Explain, has_capability},
    task::{Scope, ports},
};

/// Microseconds.
const CPU_PERIOD: u64 = 100_000;

pub(super) fn body(run: &Run, scope: &Scope, container: &Container) -> Result<ContainerCreateBody, String> {
    let (spec, group) = (run.spec(), run.group());
    let network = match group.network.mode {
        _ if container.network_mode.is_some() => container.network_mode.clone(),
        NetworkMode::Bridge => Some(network_name(&run.assignment)),
        NetworkMode::None => Some("none".to_owned()),
        NetworkMode::Host => None,
    };
    let is_in_group = has_own_network(group) && container.network_mode.is_none();
    let has_own_ports =
        network.as_deref().is_none_or(|mode| !["host", "none"].contains(&mode) && !mode.starts_with("container:"));
    let published = if has_own_ports { port_bindings(run, container, is_in_group)? } else { BTreeMap::new() };
    let mut labels = container.labels.clone();
    labels.extend(leftovers::labels(run.node(), run.assignment.id));
    labels.extend([
        ("berth.job".to_owned(), run.assignment.spec.name.to_string()),
        ("berth.task".to_owned(), spec.name.to_string()),
    ]);
    let command = scope.fill_strictly(&spec.command)?;
    let mut host = host_config(run, scope, container)?;
    (host["NetworkMode"], host["PortBindings"]) = (json!(network), json!(published));
    let body = json!({
        "Image": container.image,
        "Cmd": (!command.is_empty()).then_some(command),
        "Entrypoint": (!container.entrypoint.is_empty()).then_some(&container.entrypoint),
        "Env": scope.env.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>(),
        "User": spec.user,
        "WorkingDir": container.work_dir,
        "Hostname": container.hostname.clone().or(group.network.hostname.as_ref().map(|name| scope.fill(name))),
        "Labels": labels,
        "Tty": container.tty,
        "OpenStdin": container.interactive,
        "HostConfig": host,
        "NetworkingConfig": network.filter(|_| is_in_group).map(|name| json!({"EndpointsConfig": {name: {"Aliases": [spec.name]}}})),
    });
    let body: ContainerCreateBody = serde_json::from_value(body).cannot("describe its container")?;
    Ok(ContainerCreateBody { exposed_ports: Some(published.into_keys().collect()), ..body })
}

fn host_config(run: &Run, scope: &Scope, container: &Container) -> Result<Value, String> {
    let (spec, node) = (run.spec(), &run.node().info);
    let memory = (run.memory_limit() > 0).then(|| u64::from(run.memory_limit()) << 20);
    let of_one_core = u64::from(node.cpu / node.cores.max(1)).max(1);
    let megahertz = u64::from(spec.cpu) + u64::from(spec.cores) * of_one_core;
    let mut limits = inherited_limits();
    limits.extend(container.ulimit.clone());
    let limits = limits.iter().map(|(name, limit)| {
        let (soft, hard) = limit.split_once(':').unwrap_or((limit, limit));
        let [soft, hard] =
            [soft, hard].map(|number| number.parse::<i64>().cannot(format_args!("read the ulimit {name}")));
        Ok(json!({"Name": name, "Soft": soft?, "Hard": hard?}))
    });
    let (binds, mounts) = mounts(run, scope, container)?;
    Ok(json!({
        "Memory": memory,
        "MemorySwap": memory,
        "MemoryReservation": spec.memory_max.map(|_| u64::from(spec.memory) << 20),
        "CpuShares": megahertz.clamp(2, 1 << 18),
        "CpuPeriod": container.cpu_hard_limit.then_some(CPU_PERIOD),
        "CpuQuota": container.cpu_hard_limit.then(|| (CPU_PERIOD * megahertz / of_one_core).max(1000)),
        "PidsLimit": container.pids_limit,
        "ShmSize": container.shm_size,
        "Binds": binds,
        "Mounts": mounts,
        "Devices": container.devices.iter().map(|text| device(text)).collect::<Vec<_>>(),
        "Ulimits": limits.collect::<Result<Vec<_>, String>>()?,
        "Dns": container.dns_servers,
        "DnsSearch": container.dns_search_domains,
        "DnsOptions": container.dns_options,
        "ExtraHosts": container.extra_hosts,
        "Privileged": container.privileged,
        "CapAdd": container.cap_add,
        "CapDrop": container.cap_drop,
        "SecurityOpt": container.security_opt,
        "GroupAdd": container.group_add,
        "ReadonlyRootfs": container.readonly_rootfs,
        "Init": container.init.then_some(true),
        "PidMode": container.pid_mode,
        "IpcMode": container.ipc_mode,
        "Sysctls": container.sysctl,
        // Its supervisor keeps the output.
        "LogConfig": {"Type": "none"},
    }))
}

/// `OUTER[:INNER][:PERMISSIONS]`.
fn device(text: &str) -> Value {
    let (outer, rest) = text.split_once(':').unwrap_or((text, ""));
    let (inner, permissions) =
        rest.split_once(':').unwrap_or(if rest.starts_with('/') { (rest, "") } else { ("", rest) });
    json!({
        "PathOnHost": outer,
        "PathInContainer": if inner.is_empty() { outer } else { inner },
        "CgroupPermissions": if permissions.is_empty() { "rwm" } else { permissions },
    })
}

/// Podman reads the file that `seccomp=` names. Docker leaves that to its clients.
pub(super) fn read_seccomp_profiles(options: &mut [String]) -> Result<(), String> {
    for option in options {
        if let Some(("seccomp", path)) = option.split_once(['=', ':'])
            && !matches!(path, "unconfined" | "builtin")
            && !path.starts_with('{')
        {
            let profile = read_text(Path::new(path)).cannot(format_args!("read the seccomp profile {path}"))?;
            *option = format!("seccomp={profile}");
        }
    }
    Ok(())
}

/// Podman raises two limits by default, and fails where even root may not, as inside another container.
fn inherited_limits() -> Variables {
    if !rustix::process::geteuid().is_root() || has_capability(CapabilitySet::SYS_RESOURCE) {
        return Variables::new();
    }
    let pids = std::fs::read_to_string("/proc/sys/kernel/pid_max").ok().and_then(|most| most.trim().parse().ok());
    let processes = getrlimit(Resource::Nproc).maximum.into_iter().chain(pids).min();
    let limits = [("nofile", getrlimit(Resource::Nofile).maximum), ("nproc", processes)];
    limits.into_iter().filter_map(|(name, limit)| Some((name.to_owned(), limit?.to_string()))).collect()
}

fn mounts(run: &Run, scope: &Scope, container: &Container) -> Result<(Vec<String>, Vec<Value>), String> {
    let folder = run.folder();
    let bind = |source: &Path, target: &str, read_only: bool| json!({"Type": "bind", "Source": source, "Target": Path::new("/").join(target), "ReadOnly": read_only});
    let own =
        [(folder.allocation.shared(), "alloc"), (folder.part("local"), "local"), (folder.part("secrets"), "secrets")];
    let (mut binds, mut mounts) = (Vec::new(), Vec::from(own.map(|(source, target)| bind(&source, target, false))));
    for volume in &container.volumes {
        let (source, rest) =
            volume.split_once(':').ok_or_else(|| format!("its volume {volume} is not SOURCE:TARGET"))?;
        let source = source_path(run, source)?;
        // Docker makes a missing source, and Podman does not.
        if source.starts_with(&*folder.allocation.root.to_string_lossy()) && !Path::new(&source).exists() {
            std::fs::create_dir_all(&source).cannot(format_args!("make the folder {source}"))?;
        }
        // The engine splits a bind at each colon. A mount is not split, but knows fewer options.
        match rest.split_once(':').unwrap_or((rest, "rw")) {
            _ if !source.contains(':') => binds.push(format!("{source}:{rest}")),
            (target, mode @ ("ro" | "rw")) => mounts.push(bind(Path::new(&source), target, mode == "ro")),
            (_, mode) => return Err(format!("its volume {volume} cannot be {mode}, since {source} has a colon in it")),
        }
    }
    for volume in &run.spec().volume_mounts {
        let (source, read_only) = run.volume(volume)?;
        mounts.push(bind(&source, &scope.fill(&volume.destination), read_only));
    }
    for mount in &container.mounts {
        let source =
            if mount.kind == MountKind::Bind { source_path(run, &mount.source)? } else { mount.source.clone() };
        let size = mount.size.map(|bytes| json!({"SizeBytes": bytes}));
        mounts.push(json!({"Type": mount.kind, "Source": source, "Target": mount.target, "ReadOnly": mount.read_only, "TmpfsOptions": size}));
    }
    Ok((binds, mounts))
}

/// A relative source stays in the allocation's folder, whatever links an earlier run has left there.
fn source_path(run: &Run, source: &str) -> Result<String, String> {
    if Path::new(source).is_absolute() {
        return Ok(source.to_owned());
    }
    let place = run.folder().locate(source);
    match place.open() {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).cannot(format_args!("mount {source}")),
        _ => Ok(place.root.join(place.relative).display().to_string()),
    }
}

fn port_bindings(run: &Run, container: &Container, is_in_group: bool) -> Result<BTreeMap<String, Vec<Value>>, String> {
    let (spec, group) = (run.spec(), run.group());
    if let Some(label) = container.ports.iter().find(|label| !group.network.offers(label, Some(&spec.name))) {
        return Err(format!("its config publishes the port {label}, which its group's network does not have"));
    }
    let mut bindings = BTreeMap::<_, Vec<_>>::new();
    for port in ports(run.node(), &run.assignment).filter(|port| port.is_seen_by(Some(&spec.name))) {
        let is_left_to_it = is_in_group && publisher(group, port.label()).is_some_and(|task| task.name == spec.name);
        if is_left_to_it
            || port.is_private()
            || container.ports.iter().any(|label| label == port.label())
            || container.port_map.contains_key(port.label())
        {
            for protocol in ["tcp", "udp"] {
                let binding = json!({"HostIp": port.address, "HostPort": port.outer.to_string()});
                bindings.entry(format!("{}/{protocol}", port.inner(Some(spec)))).or_default().push(binding);
            }
        }
    }
    Ok(bindings)
}

/// The container behind a port of the group: the one that publishes it, or has a service on it, or else the main one.
pub(crate) fn publisher<'a>(group: &'a GroupSpec, label: &str) -> Option<&'a TaskSpec> {
    let containers = group.tasks.iter().filter_map(|task| Some((task, task.container.as_deref()?)));
    let unfitness = |(task, container): &(&TaskSpec, &Container)| {
        let publishes = container.ports.iter().any(|port| port == label) || container.port_map.contains_key(label);
        let serves = task.services.iter().any(|service| service.port.as_deref() == Some(label));
        (!publishes, !serves, task.lifecycle.is_some(), !task.leader)
    };
    containers.min_by_key(unfitness).map(|(task, _)| task)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_can_have_permissions_and_no_second_path() {
        assert_eq!(device("/dev/a:r"), device("/dev/a:/dev/a:r"));
        assert_eq!(device("/dev/a"), device("/dev/a::rwm"));
        assert_eq!(device("/dev/a:/dev/b")["PathInContainer"], "/dev/b");
    }

    #[test]
    fn docker_gets_the_content_of_a_seccomp_profile() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let mut options =
            [&format!("seccomp={}", file.path().display()), "seccomp=unconfined", "label=disable"].map(str::to_owned);
        read_seccomp_profiles(&mut options).unwrap();
        assert_eq!(options, ["seccomp={}", "seccomp=unconfined", "label=disable"]);
    }
}
