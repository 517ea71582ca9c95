//! What is said of the directives that berth does not carry out.

use super::{extension, process, quantities::boolean, relations, service, syntax::Assignment};
use crate::{WarningKind, source::suggestion};

/// Directives that take something away from a service.
const CONFINING: &str = "AllowedCPUs AllowedMemoryNodes AppArmorProfile BPFProgram BindPaths BindReadOnlyPaths \
    CPUQuota CapabilityBoundingSet DeviceAllow DevicePolicy DynamicUser ExecPaths IOReadBandwidthMax IOReadIOPSMax \
    IOWriteBandwidthMax IOWriteIOPSMax IPAddressAllow IPAddressDeny IPCNamespacePath IPEgressFilterPath \
    IPIngressFilterPath InaccessibleDirectories InaccessiblePaths JoinsNamespaceOf LockPersonality \
    MemoryDenyWriteExecute MemorySwapMax MountFlags NetworkNamespacePath NoExecPaths ProcSubset ReadOnlyDirectories \
    ReadOnlyPaths RootDirectory RootImage SELinuxContext SecureBits SmackProcessLabel SocketBindAllow SocketBindDeny \
    SystemCallArchitectures SystemCallFilter TasksMax TemporaryFileSystem";
/// So do all that begin like this, those of later versions of systemd too.
const CONFINING_FAMILIES: [&str; 3] = ["Private", "Protect", "Restrict"];
/// Values that ask for what berth does anyway.
const USUAL: &str = "CapabilityBoundingSet=~ DevicePolicy=auto ExitType=main FailureAction=none GuessMainPID=yes \
    MemorySwapMax=infinity MountFlags=shared OOMPolicy=continue OnFailureJobMode=replace \
    ProcSubset=all ProtectProc=default StandardInput=null StartLimitAction=none SuccessAction=none TasksMax=infinity";
/// Booleans that are on unless they are turned off.
const ON_BY_DEFAULT: [&str; 2] = ["GuessMainPID", "SyslogLevelPrefix"];
/// By how a directive begins.
const ADVICE: [(&[&str], &str); 8] = [
    (&["IgnoreSIGPIPE"], "SIGPIPE ends a program that does not ignore it by itself"),
    (&["Syslog", "Log"], "output goes to the task's log"),
    (&["TTY", "Utmp", "StandardInput"], "a service has no terminal and no input"),
    (&["BusName"], "berth does not watch D-Bus"),
    (&["Sockets", "FileDescriptorStore", "NonBlocking"], "berth passes no sockets"),
    (&["LoadCredential", "SetCredential", "ImportCredential"], "use EnvironmentFile="),
    (&["Alias"], "a job has one name"),
    (&["Also"], "load the other units too"),
];

fn asks_for_nothing(key: &str, value: &str) -> bool {
    let truth = boolean(value).ok().filter(|_| !value.starts_with(['0', '1']) || !takes_numbers(key));
    match (value, truth) {
        // The empty set is the strictest.
        ("", _) => key != "CapabilityBoundingSet",
        (_, Some(truth)) => truth == ON_BY_DEFAULT.contains(&key),
        _ => USUAL.split(' ').any(|usual| usual.split_once('=') == Some((key, value))),
    }
}

fn takes_numbers(key: &str) -> bool {
    ["Max", "CPUs", "Nodes", "Affinity", "Priority", "Class"].iter().any(|ending| key.ends_with(ending))
}

/// For a key that no reader of the section knows. None if its value asks for nothing, and so takes back earlier ones.
pub(super) fn remark(assignment: &Assignment, is_target: bool) -> Option<(WarningKind, String)> {
    let Assignment { section, key, .. } = *assignment;
    let is_among = |keys: &str| keys.split(' ').any(|known| known == key);
    let is_of_family = CONFINING_FAMILIES.iter().any(|family| key.starts_with(family));
    let start = key[..key.floor_char_boundary(64)].to_lowercase();
    let is_near = |known: &&str| strsim::osa_distance(&start, &known.to_lowercase()) <= 1 + start.len() / 13;
    let mut protective = CONFINING.split(' ').chain(process::PROTECTIVE_KEYS.split(' '));
    let confines = !is_target && (is_of_family || protective.any(|known| is_near(&known)));
    let kind = if confines { WarningKind::Confinement } else { WarningKind::Notice };
    let homes = [
        ("Unit", relations::KEYS),
        ("Install", relations::INSTALL_KEYS),
        ("Service", service::KEYS),
        ("Service", process::KEYS),
        ("Service", process::PROTECTIVE_KEYS),
        ("X-Berth", extension::KEYS),
    ];
    let message = match homes.iter().find(|(_, keys)| is_among(keys)) {
        Some((home, _)) if *home == section => format!("{key}= has no effect in a target"),
        Some((home, _)) => format!("{key}= has no effect in [{section:.60}]: it belongs in [{home}]"),
        None => {
            let hint = suggestion(key, homes.iter().flat_map(|(_, keys)| keys.split(' ')).filter(is_near));
            if hint.is_empty() && asks_for_nothing(key, &assignment.value) {
                return None;
            }
            let usual = if confines { "the service would run without this protection" } else { "it has no effect" };
            format!("{key:.60}= is not supported: {}{hint}", advice(key).unwrap_or(usual))
        }
    };
    Some((kind, message))
}

fn advice(key: &str) -> Option<&'static str> {
    ADVICE.iter().find(|(starts, _)| starts.iter().any(|start| key.starts_with(start))).map(|(_, advice)| *advice)
}
