//! Sections, assignments and quoted words.

use std::{borrow::Cow, str::Chars};

use crate::source::{At, Fault};

pub(super) struct Assignment<'a> {
    pub section: &'a str,
    pub key: &'a str,
    /// With its continuation lines joined.
    pub value: Cow<'a, str>,
    pub at: At,
}

pub(super) fn assignments(text: &str) -> Result<Vec<Assignment<'_>>, Fault> {
    let (mut assignments, mut section) = (Vec::new(), None);
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    while let Some(line) = lines.next() {
        let content = line.trim();
        let at = At::of(content, text);
        if let Some(header) = content.strip_prefix('[') {
            section = Some(header.strip_suffix(']').ok_or_else(|| at.fault("a section's header must end with ]"))?);
        } else if !content.is_empty() {
            let (key, value) = (line.split_once('=').filter(|(key, _)| !key.trim().is_empty())).ok_or_else(|| {
                at.fault("expected KEY=VALUE; a line goes on from the one before only if that ends with \\")
            })?;
            let section = section.ok_or_else(|| at.fault("this stands before the first section, such as [Service]"))?;
            let (key, value) = (key.trim(), joined(value, &mut lines));
            let at = At::of(key, text);
            if goes_on(&value) {
                return Err(at.fault("blanks follow a \\, so the line does not go on; remove them"));
            }
            assignments.push(Assignment { section, key, value, at });
        }
    }
    Ok(assignments)
}

fn goes_on(line: &str) -> bool {
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

fn joined<'a>(first: &'a str, lines: &mut impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    if !goes_on(first) {
        return first.trim().into();
    }
    let (mut value, mut line) = (String::new(), first);
    while goes_on(line) {
        value += &line[..line.len() - 1];
        value.push(' ');
        line = lines.next().unwrap_or_default();
    }
    (value + line).trim().to_owned().into()
}

pub(super) struct Word<'a> {
    /// As it was written.
    pub raw: &'a str,
    /// With quotes removed and escapes undone.
    pub text: String,
}

pub(super) fn words(value: &str) -> Result<Vec<Word<'_>>, String> {
    let (mut words, mut rest) = (Vec::new(), value.trim_ascii_start());
    while !rest.is_empty() {
        let mut letters = rest.chars();
        let text = word(&mut letters)?;
        words.push(Word { raw: rest[..rest.len() - letters.as_str().len()].trim_ascii_end(), text });
        rest = letters.as_str().trim_ascii_start();
    }
    Ok(words)
}

fn word(letters: &mut Chars) -> Result<String, String> {
    let (mut bytes, mut quote) = (Vec::new(), None);
    while let Some(letter) = letters.next() {
        match (letter, quote) {
            ('\\', _) => escape(letters, &mut bytes),
            ('"' | '\'', None) => quote = Some(letter),
            (_, Some(open)) if letter == open => quote = None,
            (_, None) if letter.is_ascii_whitespace() => break,
            _ => push(letter, &mut bytes),
        }
    }
    match quote {
        Some(open) => Err(format!("a {open} is not closed")),
        None => String::from_utf8(bytes).map_err(|_| "its escapes do not make UTF-8".to_owned()),
    }
}

/// An escape that C does not have stays as it is, so that a pattern like `\.` reaches the program.
fn escape(letters: &mut Chars, bytes: &mut Vec<u8>) {
    let rest = letters.as_str();
    let code = |start: usize, end: usize, radix: u32| {
        let digits = rest.get(start..end).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
        u32::from_str_radix(digits, radix).ok().filter(|code| *code != 0).map(|code| (code, end))
    };
    let byte = |(code, length): (u32, usize)| Some((vec![u8::try_from(code).ok()?], length));
    let letter = |(code, length): (u32, usize)| Some((char::from_u32(code)?.to_string().into_bytes(), length));
    let decoded = match rest.chars().next() {
        Some('x') => code(1, 3, 16).and_then(byte),
        Some('0'..='3') => code(0, 3, 8).and_then(byte),
        Some('u') => code(1, 5, 16).and_then(letter),
        Some('U') => code(1, 9, 16).and_then(letter),
        Some(name) => "abfnrtvs\\\"'".find(name).map(|index| (vec![b"\x07\x08\x0c\n\r\t\x0b \\\"'"[index]], 1)),
        None => None,
    };
    match decoded {
        Some((decoded, length)) => {
            bytes.extend(decoded);
            *letters = rest[length..].chars();
        }
        None => std::iter::once('\\').chain(letters.next()).for_each(|letter| push(letter, bytes)),
    }
}

fn push(letter: char, bytes: &mut Vec<u8>) {
    bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
}
