//! The JSON of Nomad's HTTP API, turned into the blocks that the same job has in HCL.

use crate::{
    hcl::{Attribute, Block},
    json::{Json, Shape},
    source::Fault,
    value::Value,
};

/// The keys whose name in HCL is not just their snake case.
const RENAMED: [(&str, &str); 47] = [
    ("Actions", "action"),
    ("Affinities", "affinity"),
    ("Artifacts", "artifact"),
    ("CSIPluginConfig", "csi_plugin"),
    ("Checks", "check"),
    ("Constraints", "constraint"),
    ("DestPath", "destination"),
    ("Devices", "device"),
    ("DiskMB", "disk"),
    ("DynamicPorts", "port"),
    ("EmbeddedTmpl", "data"),
    ("Envvars", "env"),
    ("ErrMissingKey", "error_on_missing_key"),
    ("GetterHeaders", "headers"),
    ("GetterInsecure", "insecure"),
    ("GetterMode", "mode"),
    ("GetterOptions", "options"),
    ("GetterSource", "source"),
    ("Identities", "identity"),
    ("LTarget", "attribute"),
    ("LeftDelim", "left_delimiter"),
    ("Links", "link"),
    ("LogConfig", "logs"),
    ("MBits", "mbits"),
    ("MaxFileSizeMB", "max_file_size"),
    ("MemoryMB", "memory"),
    ("MemoryMaxMB", "memory_max"),
    ("Networks", "network"),
    ("Operand", "operator"),
    ("ParameterizedJob", "parameterized"),
    ("PortLabel", "port"),
    ("RTarget", "value"),
    ("RelativeDest", "destination"),
    ("ReschedulePolicy", "reschedule"),
    ("ReservedPorts", "port"),
    ("RestartPolicy", "restart"),
    ("RightDelim", "right_delimiter"),
    ("SELinuxLabel", "selinux_label"),
    ("ScalingPolicies", "scaling"),
    ("SecretsMB", "secrets"),
    ("Services", "service"),
    ("SizeMB", "size"),
    ("SourcePath", "source"),
    ("SpreadTarget", "target"),
    ("TaskGroups", "group"),
    ("TaskName", "task"),
    ("Tasks", "task"),
];
/// What Nomad adds to a job that it has stored.
const BOOKKEEPING: [&str; 17] = [
    "consul_namespace",
    "create_index",
    "dispatch_idempotency_token",
    "dispatched",
    "job_modify_index",
    "modify_index",
    "nomad_token_id",
    "parent_id",
    "payload",
    "stable",
    "status",
    "status_description",
    "stop",
    "submit_time",
    "vault_namespace",
    "version",
    "version_tag",
];
/// Objects whose keys are the user's own.
const MAPS: [&str; 9] =
    ["canary_meta", "config", "env", "header", "headers", "meta", "options", "policy", "tagged_addresses"];

/// The job, with or without its wrapper, if the JSON is of this kind.
pub(crate) fn find_job(json: &Json) -> Option<&Json> {
    let is_job = |json: &&Json| json.members().iter().any(|(key, _)| key.eq_ignore_ascii_case("TaskGroups"));
    json.get("Job").or(json.get("job").filter(is_job)).or(Some(json).filter(is_job))
}

pub(crate) fn file(job: &Json) -> Result<Block, Fault> {
    let mut job = block("job", job);
    job.attributes.retain(|attribute| !BOOKKEEPING.contains(&attribute.name.as_str()));
    job.blocks.retain(|block| !BOOKKEEPING.contains(&block.name.as_str()));
    let id = job.text("id")?.map_or_else(|| job.required("name"), Ok)?;
    job.labels.push(id.into());
    let mut root = Block::new("the file", job.at);
    root.blocks.push(job);
    Ok(root)
}

fn block(name: &str, json: &Json) -> Block {
    let mut block = Block::new(name, json.at);
    for (key, member) in json.members() {
        let key = hcl_name(name, key);
        let is_object = |json: &Json| matches!(json.shape, Shape::Object(_));
        match (name, key.as_str(), &member.shape) {
            (_, _, Shape::Scalar(value)) if *value == Value::Null || *value == "".into() => {}
            (_, _, Shape::Object(members)) if members.is_empty() && key != "parameterized" => {}
            ("periodic", "spec_type", _) => {}
            ("scaling", "id" | "namespace" | "target" | "create_index" | "modify_index", _) => {}
            ("group" | "task" | "volume", "name", Shape::Scalar(Value::Text(label)))
            | ("port", "label", Shape::Scalar(Value::Text(label))) => block.labels = vec![label.clone()],
            (_, "volume", Shape::Object(volumes)) => block.blocks.extend(volumes.iter().map(|(label, volume)| {
                let mut volume = self::block("volume", volume);
                volume.labels = vec![label.as_str().into()];
                volume
            })),
            _ if !MAPS.contains(&key.as_str()) && member.one_or_many().iter().all(is_object) => {
                block.blocks.extend(member.one_or_many().iter().map(|item| self::block(&key, item)));
            }
            _ => block.attributes.push(Attribute { name: key, at: member.at, value: member.value() }),
        }
    }
    block
}

fn hcl_name(owner: &str, key: &str) -> String {
    let renamed = RENAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(key));
    let name = renamed.map_or_else(|| snake_case(key), |(_, name)| (*name).to_owned());
    match (owner, name.as_str()) {
        ("port", "value") => "static".to_owned(),
        ("periodic", "spec") => "cron".to_owned(),
        ("periodic", "specs") => "crons".to_owned(),
        ("job" | "group" | "task", "secrets" | "spreads" | "templates" | "volumes" | "volume_mounts" | "leases") => {
            name.trim_end_matches('s').to_owned()
        }
        _ => name,
    }
}

/// `TLSSkipVerify` becomes `tls_skip_verify`.
fn snake_case(key: &str) -> String {
    let letters: Vec<char> = key.chars().collect();
    let mut name = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |index: usize| letters.get(index).is_some_and(|letter| letter.is_lowercase());
        if index > 0 && letter.is_uppercase() && (is_lower(index - 1) || is_lower(index + 1)) {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
    }
    name
}
