//! Lines like `NAME=VALUE`: a `.env` file, or what a template with `env = true` renders.
//!
//! Nothing is expanded, so a `$` in a password stays, and no value can read the environment of whoever parses it.

use std::path::Path;

use berth_domain::spec::Variables;

use crate::{
    Diagnostic, disk,
    source::{At, Fault, Source},
};

/// An error names its line, and never quotes a value.
pub fn parse_env(text: &str) -> Result<Variables, String> {
    parse("", text).map_err(|error| match error.place {
        Some(place) => format!("line {}: {}", place.line, error.message),
        None => error.message,
    })
}

/// Reads the `.env` in that folder, or beside that file. Without one there are no variables.
pub fn load_dotenv(path: &Path) -> Result<Variables, Diagnostic> {
    let file = if path.is_dir() { path } else { disk::folder_of(path) }.join(".env");
    if file.is_file() { parse(&file.to_string_lossy(), &disk::text(&file)?) } else { Ok(Variables::new()) }
}

fn parse(name: &str, text: &str) -> Result<Variables, Diagnostic> {
    let source = Source::new(name, text)?;
    assignments(&source.text).map_err(|fault| source.explain(fault))
}

fn assignments(text: &str) -> Result<Variables, Fault> {
    let (mut variables, mut rest) = (Variables::new(), text.trim_start());
    while let Some(line) = rest.lines().next() {
        let at = At::of(line, text);
        if line.starts_with('#') {
            rest = rest[line.len()..].trim_start();
            continue;
        }
        let equals = line.find('=').ok_or_else(|| at.fault("expected NAME=VALUE"))?;
        let name = line[..equals].strip_prefix("export ").unwrap_or(&line[..equals]).trim();
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "_.-/".contains(letter)) {
            return Err(at.fault("a variable's name is made of letters, digits and _ . - /"));
        }
        let (value, after) = value(&rest[equals + 1..]).map_err(|message| at.fault(message))?;
        variables.insert(name.to_owned(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// Reads up to the end of the line, or of a later one if quotes are open. Also gives what follows.
fn value(text: &str) -> Result<(String, &str), &'static str> {
    let start = text.trim_start_matches([' ', '\t']);
    let mut letters = start.chars();
    let (mut value, mut kept, mut after_blank) = (String::new(), 0, start.len() < text.len());
    while let Some(letter) = letters.next().filter(|letter| *letter != '\n') {
        match letter {
            '#' if after_blank => {
                letters.find(|letter| *letter == '\n');
                break;
            }
            // A quotation mark inside a bare value is part of it.
            '"' | '\'' if start.starts_with(['"', '\'']) => quoted(&mut letters, letter, &mut value)?,
            _ => value.push(letter),
        }
        after_blank = letter.is_whitespace();
        kept = if after_blank { kept } else { value.len() };
    }
    value.truncate(kept);
    Ok((value, letters.as_str()))
}

fn quoted(letters: &mut std::str::Chars, quote: char, value: &mut String) -> Result<(), &'static str> {
    const UNCLOSED: &str = "a quotation mark is not closed";
    loop {
        match letters.next().ok_or(UNCLOSED)? {
            letter if letter == quote => return Ok(()),
            '\\' if quote == '"' => match letters.next().ok_or(UNCLOSED)? {
                'b' => value.push('\u{8}'),
                'f' => value.push('\u{c}'),
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                'u' => {
                    let code = u32::from_str_radix(&letters.take(4).collect::<String>(), 16).ok();
                    value.push(
                        code.filter(|code| *code != 0).and_then(char::from_u32).ok_or("a \\u escape is malformed")?,
                    );
                }
                escaped @ ('"' | '\\' | '/' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
}
