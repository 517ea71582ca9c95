//! Showing what differs between two specs.

use berth_domain::job::Change;
use serde_json::Value;

use crate::output::Tone;

const LONGEST_VALUE: usize = 200;

pub(crate) fn line(Change { path, old, new, .. }: &Change) -> String {
    match (old, new) {
        (Value::Null, _) => format!("{} {path}: {}", Tone::Good.paint("+"), shown(new, 0)),
        (_, Value::Null) => format!("{} {path}: {}", Tone::Bad.paint("-"), shown(old, 0)),
        _ => {
            let (before, after) = (old.to_string(), new.to_string());
            let alike = before.chars().zip(after.chars()).take_while(|(one, other)| one == other).count();
            format!("{} {path}: {} => {}", Tone::Warning.paint("~"), shown(old, alike), shown(new, alike))
        }
    }
}

/// A long value is cut to the part around the character `at`.
fn shown(value: &Value, at: usize) -> String {
    let letters: Vec<char> = value.to_string().chars().collect();
    let start = if at < LONGEST_VALUE / 2 || letters.len() <= LONGEST_VALUE { 0 } else { at - LONGEST_VALUE / 4 };
    let end = letters.len().min(start + LONGEST_VALUE);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), String::from_iter(&letters[start..end]), cut(end < letters.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_value_is_cut_around_its_change() {
        let text = |word: &str| Value::from(format!("{0}{word}{0}", "é".repeat(1000)));
        let line = line(&Change { path: "data".to_owned(), old: text("old"), new: text("new"), replaces: true });
        assert!(line.contains("éoldé") && line.contains("énewé") && line.chars().count() < 450, "{line}");
    }
}
