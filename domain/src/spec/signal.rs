//! Signals, which specs hold by name.

/// In the order of their numbers on Linux, from 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];

/// The spec's spelling, such as `SIGTERM`, of a name in any case and with or without `SIG`, or of a number.
pub fn signal_name(word: &str) -> Option<String> {
    let word = word.to_ascii_uppercase();
    let name = match word.parse::<usize>() {
        Ok(number) => NAMES.get(number.checked_sub(1)?),
        Err(_) => NAMES.iter().find(|name| **name == word.strip_prefix("SIG").unwrap_or(&word)),
    };
    name.map(|name| format!("SIG{name}"))
}
