//! The blocks `service` and `check`.

use berth_domain::{
    Name, limits,
    spec::{AddressMode, Check, CheckKind, CheckRestart, GroupSpec, ServiceSpec},
};

use super::{NO_CONSUL, NO_IDENTITY};
use crate::{
    hcl::{Block, Fate},
    source::{At, Fault, Notes},
};

const NO_MESH: Fate = Fate::Refused("reach a service by its address, with nomadService in a template");
const ALL_CHECKS_COUNT: Fate = Fate::Ignored("a deployment waits for every check, unless health_check is task_states");
const SERVICE_FATES: &[(&str, Fate)] = &[
    ("connect", NO_MESH),
    ("canary_meta", Fate::Ignored("a canary has the service's meta")),
    ("on_update", ALL_CHECKS_COUNT),
    ("identity", NO_IDENTITY),
    ("cluster", NO_CONSUL),
    ("enable_tag_override", NO_CONSUL),
    ("kind", NO_CONSUL),
    ("tagged_addresses", NO_CONSUL),
    ("weights", NO_CONSUL),
];
const ONLY_CONNECTS: Fate = Fate::Ignored("a grpc check only opens a TCP connection");
const CHECK_FATES: &[(&str, Fate)] = &[
    ("initial_status", Fate::Ignored("a check counts as failing until it has passed")),
    ("failures_before_warning", Fate::Ignored("a check either passes or fails")),
    ("tls_server_name", Fate::Ignored("the certificate is checked against the address")),
    ("on_update", ALL_CHECKS_COUNT),
    ("grpc_service", ONLY_CONNECTS),
    ("grpc_use_tls", ONLY_CONNECTS),
    ("expose", NO_CONSUL),
    ("advertise", NO_CONSUL),
    ("notes", NO_CONSUL),
];

pub(super) struct Owner<'a> {
    pub job: &'a Name,
    pub group: &'a Name,
    pub task: Option<&'a Name>,
}

impl Owner<'_> {
    fn expand(&self, name: &str) -> String {
        let names = [Some(self.job), Some(self.group), self.task];
        let parts: Vec<_> = names.into_iter().flatten().map(Name::as_str).collect();
        // Such names are refused later, and must not be multiplied here.
        if parts.iter().chain([&name]).any(|name| name.len() > limits::NAME_BYTES) {
            return name.to_owned();
        }
        let name = name.replace("${BASE}", &parts.join("-")).replace("${GROUP}", self.group);
        ["${JOB}", "${TASKGROUP}", "${TASK}"]
            .iter()
            .zip(parts)
            .fold(name, |name, (mark, part)| name.replace(mark, part))
    }
}

pub(super) fn read_all(block: &mut Block, owner: &Owner, notes: &mut Notes) -> Result<Vec<ServiceSpec>, Fault> {
    super::read_each(block.all("service"), notes, |block, notes| service(block, owner, notes))
}

/// Nomad looks a group's service's port up only when the group starts, so such a file is valid but cannot be run.
pub(super) fn set_aside_unreachable(group: &mut GroupSpec, places: &[At], notes: &mut Notes) {
    let mut places = places.iter();
    group.services.retain(|service| {
        let mut labels = service.port.iter().chain(service.checks.iter().flat_map(|check| &check.port));
        let unknown = labels.find(|label| !group.network.resolves(label, None));
        if let (Some(at), Some(label)) = (places.next(), unknown) {
            notes.obstacle(*at, format!("service: no network block of the group declares the port {label:.60}"));
        }
        unknown.is_none()
    });
}

fn service(mut block: Block, owner: &Owner, notes: &mut Notes) -> Result<ServiceSpec, Fault> {
    let at = block.place_of("provider");
    if let Some(provider) = block.text("provider")?.filter(|provider| provider != "consul" && provider != "nomad") {
        return Err(at.fault(format!("the provider {provider:.60} is not supported: write nomad or consul")));
    }
    let mut service = ServiceSpec {
        name: owner.expand(block.text("name")?.as_deref().unwrap_or("${BASE}")),
        port: block.text("port")?,
        address: block.text("address")?,
        address_mode: address_mode(&mut block)?,
        tags: block.or_default("tags")?,
        canary_tags: block.or_default("canary_tags")?,
        meta: block.variables("meta")?,
        checks: Vec::new(),
    };
    let inherited = Check {
        name: format!("service: \"{:.256}\" check", service.name),
        task: block.text("task")?.filter(|task| task.len() <= limits::NAME_BYTES).map(Name::from),
        restart: check_restart(&mut block, None)?,
        ..Check::default()
    };
    service.checks =
        super::read_each(block.all("check"), notes, |block, notes| check(block, inherited.clone(), notes))?;
    block.finish_with(SERVICE_FATES, notes).map(|()| service)
}

fn check(mut block: Block, inherited: Check, notes: &mut Notes) -> Result<Check, Fault> {
    let mut check = Check {
        name: block.text("name")?.unwrap_or(inherited.name),
        kind: check_kind(&mut block, notes)?,
        port: block.text("port")?,
        address_mode: address_mode(&mut block)?,
        path: block.or_default("path")?,
        method: block.text("method")?,
        headers: block.merged("header")?,
        body: block.or_default("body")?,
        https: block.text("protocol")?.is_some_and(|protocol| protocol.eq_ignore_ascii_case("https")),
        tls_skip_verify: block.or_default("tls_skip_verify")?,
        command: super::task::command(&mut block)?,
        task: block.text("task")?.map(Name::from).or(inherited.task),
        successes_before_passing: block.or_default("success_before_passing")?,
        failures_before_critical: block.or_default("failures_before_critical")?,
        restart: check_restart(&mut block, inherited.restart)?.filter(|restart| restart.limit > 0),
        ..inherited
    };
    block.update("interval", &mut check.interval)?;
    block.update("timeout", &mut check.timeout)?;
    block.finish_with(CHECK_FATES, notes).map(|()| check)
}

fn check_kind(block: &mut Block, notes: &mut Notes) -> Result<CheckKind, Fault> {
    let at = block.place_of("type");
    match block.required::<String>("type")?.to_lowercase().as_str() {
        "grpc" => {
            notes.notice(at, "a grpc check only opens a TCP connection");
            Ok(CheckKind::Tcp)
        }
        word => word.parse().map_err(|message| at.fault(format!("type: {message}"))),
    }
}

fn check_restart(owner: &mut Block, inherited: Option<CheckRestart>) -> Result<Option<CheckRestart>, Fault> {
    let Some(mut block) = owner.one("check_restart")? else { return Ok(inherited) };
    let mut restart = inherited.unwrap_or(CheckRestart { limit: 0, ..CheckRestart::default() });
    block.update("limit", &mut restart.limit)?;
    block.update("grace", &mut restart.grace)?;
    block.update("ignore_warnings", &mut restart.ignore_warnings)?;
    block.finish().map(|()| Some(restart))
}

fn address_mode(block: &mut Block) -> Result<AddressMode, Fault> {
    let at = block.place_of("address_mode");
    match block.text("address_mode")?.as_deref() {
        None | Some("auto" | "host") => Ok(AddressMode::Host),
        Some("driver" | "alloc" | "alloc_ipv6") => Ok(AddressMode::Container),
        Some(word) => Err(at.fault(format!("address_mode: \"{word:.40}\" is not one of: auto, host, driver, alloc"))),
    }
}
