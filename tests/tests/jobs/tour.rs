//! Runs the commands of `docs/tour.md`, and compares what they print with what the page shows.

use std::fs;

use berth_tests::{PATIENCE, Process, Sandbox, Signal, eventually_within, in_own_network, repository};

/// Commands that only read. They are repeated until they show what the page does, as a reader would.
const READING: [&str; 4] = ["berth status", "berth logs", "berth why", "berth audit"];
const FOREGROUND: [&str; 2] = ["berth up", "berth serve"];
const INTERRUPT: &str = "^C";

struct Step {
    command: String,
    shown: Vec<String>,
}

#[test]
fn the_tour_goes_as_it_is_written() {
    in_own_network(|| {
        let sandbox = Sandbox::new();
        std::os::unix::fs::symlink(repository().join("examples"), sandbox.path("examples")).unwrap();
        let steps = steps(&fs::read_to_string(repository().join("docs/tour.md")).unwrap());
        assert!(steps.len() > 15);
        let mut foreground: Option<Process> = None;
        for step in steps {
            let is_among = |commands: &[&str]| commands.iter().any(|command| step.command.starts_with(command));
            if step.command == INTERRUPT {
                let mut process = foreground.take().expect("something runs");
                process.signal(Signal::INT);
                let ran = process.wait().ok();
                step.check(false, || ran.stdout.clone());
            } else if is_among(&FOREGROUND) {
                let process = sandbox.spawn(&Vec::from_iter(step.command.split_whitespace().skip(1)));
                step.check(true, || process.stdout() + &process.stderr());
                foreground = Some(process);
            } else {
                let fails = step.shown.iter().any(|line| line.starts_with("error:"));
                step.check(is_among(&READING), || {
                    let ran = sandbox.shell(&format!("exec 2>&1; {}", step.command));
                    assert_eq!(ran.status != 0, fails, "{ran}");
                    ran.stdout
                });
            }
        }
        assert!(foreground.is_none(), "the tour leaves a server running");
    });
}

fn steps(page: &str) -> Vec<Step> {
    let blocks = page.split("```console\n").skip(1).filter_map(|rest| rest.split("```").next());
    let mut steps: Vec<Step> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ").or((line == INTERRUPT).then_some(line)) {
            Some(command) => steps.push(Step { command: command.to_owned(), shown: Vec::new() }),
            None => steps.last_mut().expect("a command comes first").shown.push(line.to_owned()),
        }
    }
    steps
}

impl Step {
    /// Every line that is shown must be printed, in any order. Others may be printed too.
    fn check(&self, may_repeat: bool, mut output: impl FnMut() -> String) {
        let began = std::time::Instant::now();
        let own_node = format!(" {} ", rustix::system::uname().nodename().to_string_lossy());
        eventually_within(PATIENCE * 2, &self.command, || {
            let output = output();
            let printed: Vec<String> = output.replace(&own_node, " laptop ").lines().map(shape).collect();
            let is_printed = |shown: &&String| match shape(shown).split_once('…') {
                Some((beginning, _)) => printed.iter().any(|line| line.starts_with(beginning)),
                None => shown.is_empty() || printed.contains(&shape(shown)),
            };
            let Some(missing) = self.shown.iter().find(|shown| !is_printed(shown)) else { return Some(()) };
            assert!(
                may_repeat && began.elapsed() < PATIENCE,
                "`{}` does not print\n{missing}\nbut\n{output}",
                self.command
            );
            None
        });
    }
}

/// A line without what differs from run to run: spacing, ids, times and other numbers.
fn shape(line: &str) -> String {
    let varies = |word: &str| {
        let is_id = |part: &str| part.len() >= 8 && part.chars().all(|letter| letter.is_ascii_hexdigit());
        word.contains(|letter: char| letter.is_ascii_digit())
            || word.split(|letter: char| !letter.is_alphabetic()).any(is_id)
    };
    line.split_whitespace().map(|word| if varies(word) { "#" } else { word }).collect::<Vec<_>>().join(" ")
}
