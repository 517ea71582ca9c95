//! The `config` of the drivers `docker` and `podman`. Either takes the other's spellings.

use std::collections::BTreeMap;

use berth_domain::spec::{Container, Mount, MountKind, Network, TaskSpec, Variables};

use crate::{
    hcl::{Block, Fate},
    source::{Fault, Notes},
    unit::byte_size,
};

const ENGINE_DECIDES: Fate = Fate::Ignored("the engine's default applies");
const ENGINE_CONFINES: Fate = Fate::Unconfined("the engine's default would apply");
const NO_ADDRESS: Fate = Fate::Obstacle("publish ports, and find them with nomadService in a template");
const FATES: &[(&str, Fate)] = &[
    ("auth_soft_fail", Fate::Ignored("without an auth block, an image is pulled with no credentials")),
    ("logging", Fate::Ignored("output goes to the task's log files")),
    ("healthchecks", Fate::Ignored("only a service's checks count")),
    ("load", Fate::Obstacle("load the image into the engine first, or push it to a registry")),
    ("volume_driver", Fate::Obstacle("create the volume in the engine first")),
    ("ipv4_address", NO_ADDRESS),
    ("ipv6_address", NO_ADDRESS),
    ("mac_address", NO_ADDRESS),
    ("network_aliases", NO_ADDRESS),
    ("advertise_ipv6_address", Fate::Ignored("services have the node's address")),
    ("container_exists_attempts", ENGINE_DECIDES),
    ("cpu_cfs_period", ENGINE_DECIDES),
    ("cpuset_cpus", ENGINE_DECIDES),
    ("init_path", ENGINE_DECIDES),
    ("memory_reservation", ENGINE_DECIDES),
    ("memory_swap", ENGINE_DECIDES),
    ("memory_swappiness", ENGINE_DECIDES),
    ("oom_score_adj", ENGINE_DECIDES),
    ("uts_mode", ENGINE_DECIDES),
    ("apparmor_profile", ENGINE_CONFINES),
    ("cgroupns", ENGINE_CONFINES),
    ("isolation", ENGINE_CONFINES),
    ("runtime", ENGINE_CONFINES),
    ("selinux_opts", ENGINE_CONFINES),
    ("storage_opt", ENGINE_CONFINES),
    ("userns", ENGINE_CONFINES),
    ("userns_mode", ENGINE_CONFINES),
];

/// Completes the task's container, which has its image.
pub(super) fn read(config: &mut Block, task: &mut TaskSpec, network: &Network, notes: &mut Notes) -> Result<(), Fault> {
    let image = task.container.as_ref().map_or("", |container| &container.image);
    let ports_at = config.place_of("ports");
    let container = Container {
        image: image.strip_prefix("docker://").unwrap_or(image).to_owned(),
        force_pull: config.or_default("force_pull")?,
        pull_timeout: config.optional("image_pull_timeout")?,
        auth: config.object("auth")?.map(|block| auth(block, notes)).transpose()?.unwrap_or_default(),
        entrypoint: config.or_default("entrypoint")?,
        work_dir: config.text("work_dir")?.or(config.text("working_dir")?),
        hostname: config.text("hostname")?,
        ports: config.or_default("ports")?,
        port_map: config.merged::<_, BTreeMap<_, _>>("port_map")?,
        network_mode: config.text("network_mode")?,
        dns_servers: [config.or_default::<Vec<String>>("dns_servers")?, config.or_default("dns")?].concat(),
        dns_search_domains: config.or_default("dns_search_domains")?,
        dns_options: config.or_default("dns_options")?,
        extra_hosts: config.or_default("extra_hosts")?,
        volumes: config.or_default("volumes")?,
        mounts: mounts(config, notes)?,
        devices: devices(config)?,
        labels: config.merged("labels")?,
        privileged: config.or_default("privileged")?,
        cap_add: config.or_default("cap_add")?,
        cap_drop: config.or_default("cap_drop")?,
        security_opt: config.or_default("security_opt")?,
        group_add: config.or_default("group_add")?,
        readonly_rootfs: config.or_default("readonly_rootfs")?,
        init: config.or_default("init")?,
        interactive: config.or_default("interactive")?,
        tty: config.or_default("tty")?,
        pid_mode: config.text("pid_mode")?,
        ipc_mode: config.text("ipc_mode")?,
        shm_size: size(config, "shm_size")?,
        pids_limit: config.optional("pids_limit")?,
        cpu_hard_limit: config.or_default("cpu_hard_limit")?,
        sysctl: config.merged("sysctl")?,
        ulimit: config.merged("ulimit")?,
    };
    if let Some(limit) = config.optional::<u32>("memory_hard_limit")?.filter(|limit| *limit > task.memory) {
        task.memory_max = task.memory_max.max(Some(limit));
    }
    config.dispose(FATES, notes)?;
    if let Some(label) =
        container.ports.iter().take(Network::MOST_PORTS).find(|label| !network.offers(label, Some(&task.name)))
    {
        return Err(ports_at.fault(format!("ports: no network block declares the port {label:.60}")));
    }
    task.container = Some(Box::new(container));
    Ok(())
}

fn auth(mut block: Block, notes: &mut Notes) -> Result<Variables, Fault> {
    let mut auth = Variables::new();
    for key in ["username", "password", "server_address"] {
        auth.extend(block.text(key)?.map(|text| (key.to_owned(), text)));
    }
    block.finish_with(
        &[("email", Fate::Ignored("registries do not ask for it")), ("tls_verify", ENGINE_DECIDES)],
        notes,
    )?;
    Ok(auth)
}

fn size(block: &mut Block, key: &'static str) -> Result<Option<u64>, Fault> {
    let at = block.place_of(key);
    let bytes = |text: String| byte_size(&text.to_uppercase()).map_err(|message| at.fault(format!("{key}: {message}")));
    block.text(key)?.map(bytes).transpose()
}

fn mounts(config: &mut Block, notes: &mut Notes) -> Result<Vec<Mount>, Fault> {
    let mut blocks = config.objects("mount")?;
    blocks.extend(config.objects("mounts")?);
    let mut mounts = super::read_each(blocks, notes, mount)?;
    let in_memory = |target| Mount { kind: MountKind::Tmpfs, target, ..Mount::default() };
    mounts.extend(config.or_default::<Vec<String>>("tmpfs")?.into_iter().map(in_memory));
    Ok(mounts)
}

fn mount(mut block: Block, notes: &mut Notes) -> Result<Mount, Fault> {
    let mut mount = Mount {
        kind: block.or_default("type")?,
        source: block.or_default("source")?,
        target: block.required("target")?,
        read_only: block.or_default("readonly")?,
        size: None,
    };
    if let Some(mut options) = block.object("tmpfs_options")? {
        mount.size = size(&mut options, "size")?;
        options.finish_with(&[("mode", ENGINE_DECIDES)], notes)?;
    }
    if let Some(mut options) = block.object("volume_options")? {
        let by_hand = Fate::Obstacle("create the volume in the engine first");
        options.finish_with(
            &[("driver_config", by_hand), ("labels", ENGINE_DECIDES), ("no_copy", ENGINE_DECIDES)],
            notes,
        )?;
    }
    block.finish_with(&[("bind_options", ENGINE_DECIDES)], notes).map(|()| mount)
}

/// Podman's driver takes strings, and Docker's takes objects.
fn devices(config: &mut Block) -> Result<Vec<String>, Fault> {
    let is_text =
        |value: &crate::value::Value| value.list().is_ok_and(|items| items.iter().all(|item| item.text().is_ok()));
    if config.attributes.iter().any(|attribute| attribute.name == "devices" && is_text(&attribute.value)) {
        return config.or_default("devices");
    }
    let devices = config.objects("devices")?.into_iter().map(|mut block| {
        let host: String = block.required("host_path")?;
        let inside = block.text("container_path")?.unwrap_or_else(|| host.clone());
        let permissions = block.text("cgroup_permissions")?.unwrap_or_else(|| "rwm".to_owned());
        block.finish().map(|()| format!("{host}:{inside}:{permissions}"))
    });
    devices.collect()
}
