//! "Did you mean", for a name that the server does not know, and for a command of another tool.

use std::collections::BTreeSet;

use clap::error::{ContextKind, ContextValue};
use serde::Deserialize;
use serde_json::json;

use crate::{client::Client, error::Error, job::lookup, output::time};

const MOST: usize = 3;
const LEAST_LIKENESS: f64 = 0.55;

/// clap goes by spelling, which does not help with a word from Nomad, systemctl or Docker.
pub(crate) fn command(mut misuse: clap::Error) -> clap::Error {
    let Some(ContextValue::String(word)) = misuse.get(ContextKind::InvalidSubcommand) else { return misuse };
    let is_first = std::env::args_os().skip(1).find(|other| other != "--json").is_some_and(|first| first == **word);
    let tip = match word.as_str() {
        _ if !is_first => return misuse,
        "ps" | "ls" | "list" | "jobs" | "list-units" => "`berth status` lists the jobs",
        "rm" | "remove" | "delete" => "`berth purge JOB` stops a job and forgets it",
        "job" => "leave out `job`, as in `berth run FILE` and `berth status JOB`",
        "alloc" => "`berth status JOB` lists allocations, and `logs` and `exec` take --alloc",
        "enable" | "daemon-reload" => {
            "`berth load FILE` registers a unit or its changes, and `berth run` starts it too"
        }
        "version" => "`berth --version` prints it",
        _ => return misuse,
    };
    misuse.remove(ContextKind::SuggestedSubcommand);
    misuse.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    misuse
}

/// As [`among`] for a job, unless the name has been purged: then it says so.
pub(crate) fn job<'a>(client: &'a Client, name: &'a str) -> impl FnOnce(Error) -> Error + 'a {
    move |error| {
        let lives = || lookup::earlier_lives(&client.impatient(), name, None).ok();
        match (error.code == "not_found").then(lives).flatten().and_then(|mut lives| lives.pop()) {
            Some(last) => {
                let when = time::relative(last.purged_at, time::now());
                let detail = format!("{error}; one was purged {when}, as `berth history {name}` shows");
                Error::failed(&error.code, detail)
            }
            None => among(client, &["jobs"], name)(error),
        }
    }
}

/// For `map_err`: adds to a `not_found` the nearest names in these GraphQL lists.
pub(crate) fn among<'a>(client: &'a Client, lists: &'a [&str], name: &'a str) -> impl FnOnce(Error) -> Error + 'a {
    #[derive(Deserialize)]
    struct Page {
        nodes: Vec<Named>,
    }

    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    move |mut error| {
        if error.code != "not_found" || error.detail.contains("did you mean") {
            return error;
        }
        // A suggestion is not worth a wait, or another error.
        let client = client.impatient();
        let page = |list| client.find(&format!("{{ found: {list}(first: 10000) {{ nodes {{ name }} }} }}"), json!({}));
        let pages = lists.iter().filter_map(|list| page(list).ok());
        let known: BTreeSet<String> = pages.flat_map(|page: Page| page.nodes).map(|named| named.name).collect();
        let nearest = nearest(name.trim_end_matches(".service"), &known);
        if nearest.is_empty() {
            return error;
        }
        error.detail += &format!("; did you mean {}?", nearest.join(" or "));
        error.with("suggestions", nearest)
    }
}

fn nearest<'a>(name: &str, known: &'a BTreeSet<String>) -> Vec<&'a str> {
    if known.contains(name) {
        return Vec::new();
    }
    let likeness = |other: &str| {
        let likeness = strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
        if other.starts_with(name) { likeness.max(LEAST_LIKENESS) } else { likeness }
    };
    let mut near: Vec<_> = known.iter().map(|other| (likeness(other), other.as_str())).collect();
    near.retain(|(likeness, _)| *likeness >= LEAST_LIKENESS);
    near.sort_by(|one, other| other.0.total_cmp(&one.0));
    near.into_iter().take(MOST).map(|(_, name)| name).collect()
}
