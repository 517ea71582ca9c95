//! Colour. A tone travels inside a string as a Unicode noncharacter, and becomes an escape sequence only when the
//! string is printed. So a line can be put together with `format!`, and still lose every other escape.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Reset, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
    Cyan,
    Magenta,
    Blue,
}

const FIRST_MARK: u32 = 0xFDD0;
/// In the order of [`Tone`].
const STYLES: [Style; 9] = [
    Style::new(),
    Style::new().bold(),
    Style::new().dimmed(),
    AnsiColor::Green.on_default(),
    AnsiColor::Yellow.on_default(),
    AnsiColor::Red.on_default().bold(),
    AnsiColor::Cyan.on_default(),
    AnsiColor::Magenta.on_default(),
    AnsiColor::Blue.on_default(),
];

impl Tone {
    pub(crate) fn paint(self, text: impl Display) -> String {
        format!("{}{text}{}", self.mark(), Self::Plain.mark())
    }

    /// Paints the state of a job, allocation, node, lease or the like by what it means.
    pub(crate) fn state(word: impl Display) -> String {
        let word = word.to_string();
        let tone = match word.as_str() {
            "active" | "running" | "ready" | "up" | "healthy" | "successful" | "held" | "done" | "ok" => Self::Good,
            "failed" | "lost" | "down" | "unhealthy" | "broken" | "quarantined" | "degraded" => Self::Bad,
            "inactive" | "complete" | "dead" | "cancelled" | "released" | "idle" => Self::Plain,
            _ => Self::Warning,
        };
        tone.paint(word)
    }

    fn mark(self) -> char {
        char::from_u32(FIRST_MARK + self as u32).expect("the marks are not surrogates")
    }
}

pub(super) fn render(text: &str, coloured: bool) -> String {
    let mut rendered = String::with_capacity(text.len() + 1);
    for letter in text.chars() {
        let style = (letter as u32).checked_sub(FIRST_MARK).and_then(|index| STYLES.get(index as usize));
        match style {
            Some(style) if coloured => write!(rendered, "{Reset}{style}").expect("a string takes any text"),
            Some(_) => {}
            None if steers_terminal(letter) => rendered.extend(letter.escape_default()),
            None => rendered.push(letter),
        }
    }
    rendered
}

fn steers_terminal(letter: char) -> bool {
    let reorders_text = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders_text || letter.is_control() && !matches!(letter, '\n' | '\t')
}
