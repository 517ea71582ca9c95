//! Measures berth against its targets for speed and memory. `tests/bench` runs it.
//!
//! Each part runs in a process of its own, so that none inherits another's memory.

mod client;
mod decisions;
mod fleet;
mod history;
mod kafka;
mod load;
mod logged;
mod measure;
mod scale;
mod server;

use std::{
    env,
    process::{Command, ExitCode},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PARTS: [(&str, fn()); 13] = [
    ("parse", decisions::parse),
    ("chain", decisions::chain),
    ("release", decisions::release),
    ("placement", decisions::placement),
    ("history", history::all),
    ("scale", scale::all),
    ("idle", server::idle),
    ("churn", server::churn),
    ("agents", load::agents),
    ("overload", load::overload),
    ("subscriber", load::subscriber),
    ("kafka", kafka::rate),
    ("takeover", kafka::takeover),
];

fn main() -> ExitCode {
    let names: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = names.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        eprintln!("there is no part {unknown}; there are: {}", PARTS.map(|(name, _)| name).join(" "));
        return ExitCode::from(2);
    }
    let chosen = PARTS.iter().filter(|(part, _)| names.is_empty() || names.iter().any(|name| name == part));
    let all_met = if let [(_, run)] = chosen.clone().collect::<Vec<_>>()[..] {
        run();
        measure::all_met()
    } else {
        let run = |name| Command::new(env::current_exe().unwrap()).arg(name).status().unwrap().success();
        chosen.filter(|(name, _)| !run(name)).count() == 0
    };
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
