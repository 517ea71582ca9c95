//! The server's answer to "why?", drawn as a tree.

use berth_domain::why::Why;
use serde_json::json;

use crate::{
    client::{Client, Object},
    error::Result,
    output::{Tone, time},
};

/// Deeper causes are numbered instead of indented further, so that a long chain stays readable.
const DEEPEST_INDENT: usize = 12;
const BRIEF_LINES: usize = 12;

pub(crate) fn ask(client: &Client, name: &str, at: Option<&str>) -> Result<Why> {
    let query = "query($name: String!, $at: Moment) { found: why(name: $name, at: $at) { json } }";
    Ok(client.find::<Object<Why>>(query, json!({"name": name, "at": at}))?.json)
}

/// The top of the tree, indented, to go under a line of progress. None if the server does not tell.
pub(crate) fn brief(client: &Client, name: &str) -> Option<String> {
    let mut lines = tree(&ask(&client.impatient(), name, None).ok()?);
    if lines.len() > BRIEF_LINES {
        lines.truncate(BRIEF_LINES);
        lines.push(Tone::Faint.paint(format!("… `berth why {name}` has the rest")));
    }
    Some(format!("  {}", lines.join("\n  ")))
}

/// Each step is told in full once. It uses no recursion, since a chain may have thousands of steps.
pub(crate) fn tree(why: &Why) -> Vec<String> {
    let mut lines = Vec::new();
    let mut told = vec![false; why.steps.len()];
    // A step, its depth, what goes before its first line, and what goes before the lines under that.
    let mut pending = vec![(0, 0, String::new(), String::new())];
    while let Some((index, depth, lead, indent)) = pending.pop() {
        let Some(step) = why.steps.get(index) else { continue };
        let (lead, faint_indent) = (Tone::Faint.paint(lead), Tone::Faint.paint(&indent));
        let deadlock = if step.deadlock { Tone::Bad.paint("[deadlock] ") } else { String::new() };
        if std::mem::replace(&mut told[index], true) {
            lines.push(format!("{lead}{deadlock}{} {} {}", step.kind, step.name, Tone::Faint.paint("(see above)")));
            continue;
        }
        let summary = time::localized(&step.summary);
        let mut summary = summary.lines();
        lines.push(format!("{lead}{deadlock}{}", summary.next().unwrap_or(&step.name)));
        lines.extend(summary.map(|line| format!("{faint_indent}  {line}")));
        lines.extend(step.remedy.iter().map(|remedy| format!("{faint_indent}{} {remedy}", Tone::Cyan.paint("→"))));
        for (number, &cause) in step.causes.iter().enumerate().rev() {
            let (branch, trunk) =
                if number + 1 == step.causes.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push(if depth < DEEPEST_INDENT {
                (cause, depth + 1, format!("{indent}{branch}"), format!("{indent}{trunk}"))
            } else {
                (cause, depth + 1, format!("{indent}[{}] ", depth + 1), indent.clone())
            });
        }
    }
    if why.truncated {
        lines.push(Tone::Faint.paint(format!("… cut short after {} steps", why.steps.len())));
    }
    lines
}

#[cfg(test)]
mod tests {
    use berth_domain::why::WhyStep;

    use super::*;
    use crate::output::plain;

    fn chain(length: usize, last_causes: &[usize]) -> Vec<String> {
        let step = |index: usize| WhyStep {
            kind: "job".to_owned(),
            name: format!("j{index}"),
            summary: format!("j{index} waits"),
            remedy: None,
            deadlock: false,
            causes: if index + 1 < length { vec![index + 1] } else { last_causes.to_vec() },
        };
        tree(&Why { steps: (0..length).map(step).collect(), truncated: false }).iter().map(|line| plain(line)).collect()
    }

    #[test]
    fn a_cycle_is_drawn_once() {
        assert_eq!(chain(2, &[0]), ["j0 waits", "└─ j1 waits", "   └─ job j0 (see above)"]);
    }

    #[test]
    fn a_long_chain_reaches_its_first_cause_in_short_lines() {
        let lines = chain(20_000, &[]);
        assert_eq!(lines.last().map(|line| line.trim()), Some("[19999] j19999 waits"));
        assert!(lines.iter().all(|line| line.chars().count() < 80));
    }
}
