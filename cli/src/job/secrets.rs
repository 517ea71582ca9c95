//! Spotting secrets before they reach a log that cannot forget them.

use berth_domain::spec::JobSpec;

const SECRET_WORDS: [&str; 9] =
    ["PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "SECRET", "TOKEN", "CREDENTIALS", "APIKEY", "PGPASSWORD"];
/// `KEY` alone is too common.
const KINDS_OF_KEY: [&str; 7] = ["API", "ACCESS", "PRIVATE", "SECRET", "SIGNING", "ENCRYPTION", "LICENSE"];
const SECRET_BEGINNINGS: [&str; 8] = ["AKIA", "ghp_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "sk_live_", "sk-"];

/// Names the variable, never its value.
pub(super) fn warn(job: &JobSpec) {
    for task in job.groups.iter().flat_map(|group| &group.tasks) {
        for (name, _) in task.env.iter().filter(|(name, value)| looks_secret(name, value)) {
            caution!(
                "{}: {name} in the env of task {} looks like a secret, and the log keeps it for ever; \
                 put it in `berth var` or in a file on the node",
                job.name,
                task.name
            );
        }
    }
}

fn looks_secret(name: &str, value: &str) -> bool {
    let is_reference = value.starts_with(['/', '$']);
    let is_switch = matches!(value.to_lowercase().as_str(), "" | "0" | "1" | "true" | "false" | "yes" | "no");
    (names_a_secret(name) && !is_reference && !is_switch) || has_a_secrets_shape(value)
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(['_', '-', '.']).collect();
    match words[..] {
        [.., kind, "KEY"] => KINDS_OF_KEY.contains(&kind),
        [.., "FILE" | "PATH" | "DIR" | "URL" | "TTL" | "NAME" | "LENGTH"] => false,
        _ => words.iter().any(|word| SECRET_WORDS.contains(word)),
    }
}

fn has_a_secrets_shape(value: &str) -> bool {
    let password_in_url = || {
        let authority = value.split_once("://")?.1.split('/').next()?;
        Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
    };
    password_in_url().is_some_and(|password| !password.is_empty() && !password.starts_with('$'))
        || value.contains("PRIVATE KEY-----")
        || value.len() >= 20 && SECRET_BEGINNINGS.iter().any(|beginning| value.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn a_secret_is_known_by_its_name_or_its_shape() {
        for (name, value) in [("DB_PASSWORD", "hunter2"), ("api-key", "abc"), ("DB", "postgres://app:hunter2@db/app")] {
            assert!(looks_secret(name, value), "{name}");
        }
    }

    #[test]
    fn paths_references_and_switches_are_no_secrets() {
        let harmless = [
            ("PASSWORD_FILE", "db.txt"),
            ("TOKEN", "${NOMAD_META_token}"),
            ("ALLOW_EMPTY_PASSWORD", "yes"),
            ("CACHE_KEY", "v2"),
            ("COMPASS", "north"),
            ("DB", "postgres://app@db:5432/app"),
        ];
        for (name, value) in harmless {
            assert!(!looks_secret(name, value), "{name}");
        }
    }
}
