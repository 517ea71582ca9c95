//! Reads the files that a unit names with `EnvironmentFile=`.

use std::{iter::Peekable, path::PathBuf, str::Chars};

use berth_domain::spec::{EnvironmentFile, Variables};

use crate::{
    files::read_text,
    linux::{Explain, glob},
};

/// The path can be a pattern.
pub(crate) fn read(file: &EnvironmentFile) -> Result<Variables, String> {
    let mut paths = glob(&file.path);
    if paths.is_empty() {
        paths.push(PathBuf::from(&file.path));
    }
    let mut variables = Variables::new();
    for path in paths {
        match read_text(&path).cannot(format_args!("read the environment file {}", path.display())) {
            Ok(text) => variables.extend(parse(&text)),
            Err(_) if file.optional => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(variables)
}

/// As in systemd, lines that assign nothing are passed over, and no variable is expanded.
fn parse(text: &str) -> Variables {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut letters, mut variables) = (text.chars().peekable(), Variables::new());
    while letters.peek().is_some() {
        let key: String = std::iter::from_fn(|| letters.next_if(|letter| !matches!(letter, '=' | '\n'))).collect();
        let key = key.trim();
        if key.starts_with(['#', ';']) {
            letters.find(|letter| *letter == '\n');
        } else if letters.next() == Some('=') {
            let value = parse_value(&mut letters);
            let is_name = key.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if is_name && key.starts_with(|first: char| !first.is_ascii_digit()) {
                variables.insert(key.to_owned(), value);
            }
        }
    }
    variables
}

fn parse_value(letters: &mut Peekable<Chars>) -> String {
    let mut value = String::new();
    // Quotes count only before the first bare letter.
    loop {
        match letters.next_if(|letter| matches!(letter, ' ' | '\t' | '\'' | '"')) {
            Some('\'') => value.extend(letters.take_while(|letter| *letter != '\'')),
            Some('"') => parse_double_quoted(letters, &mut value),
            Some(_) => {}
            None => break,
        }
    }
    let mut kept = value.len();
    while let Some(letter) = letters.next().filter(|letter| *letter != '\n') {
        match letter {
            '\\' => value.extend(letters.next().filter(|escaped| *escaped != '\n')),
            _ => value.push(letter),
        }
        if !letter.is_ascii_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    value
}

fn parse_double_quoted(letters: &mut Peekable<Chars>, value: &mut String) {
    while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
        match letters.next_if(|next| letter == '\\' && matches!(next, '"' | '\\' | '`' | '$' | '\n')) {
            Some('\n') => {}
            escaped => value.push(escaped.unwrap_or(letter)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "# A=0\n A = one two  \nB='$A \\n'\nC=\"x\\\"y\\q\nz\"\nD=a\\\nb 'c'\nnothing\nexport E=1\nF=";

    #[test]
    fn quotes_escapes_and_comments_are_read_as_systemd_reads_them() {
        let expected = [("A", "one two"), ("B", "$A \\n"), ("C", "x\"y\\q\nz"), ("D", "ab 'c'"), ("F", "")];
        assert_eq!(parse(FILE), expected.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
    }

    #[test]
    fn a_byte_order_mark_and_carriage_returns_change_nothing() {
        assert_eq!(parse(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))), parse(FILE));
    }
}
