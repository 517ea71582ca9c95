//! One assignment, and the ways to read its value.

use std::str::FromStr;

use berth_domain::{Span, spec::ExecCommand};

use super::{
    quantities::{boolean, span, timeout},
    specifiers::Specifiers,
    syntax::words,
};
use crate::WarningKind;

pub(super) struct Directive<'a, 'n> {
    pub key: &'a str,
    pub value: &'a str,
    pub specifiers: &'a mut Specifiers<'n>,
    /// What is not done as the file says.
    pub remark: Option<(WarningKind, String)>,
}

/// Whether a section's reader knows the key.
pub(super) type Taken = Result<bool, String>;

impl Directive<'_, '_> {
    pub fn notice(&mut self, consequence: &str) {
        self.warn(WarningKind::Notice, consequence);
    }

    pub fn warn(&mut self, kind: WarningKind, consequence: &str) {
        self.remark = Some((kind, format!("{}={:.60} is not supported: {consequence}", self.key, self.value)));
    }

    pub fn boolean(&self) -> Result<bool, String> {
        boolean(self.value)
    }

    /// None for an empty value, which brings the default back.
    pub fn optional<T>(&self, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        Some(self.value).filter(|value| !value.is_empty()).map(read).transpose()
    }

    pub fn span(&self) -> Result<Option<Span>, String> {
        self.optional(span)
    }

    pub fn timeout(&self) -> Result<Option<Span>, String> {
        self.optional(timeout)
    }

    pub fn word<T: FromStr<Err = String>>(&self) -> Result<Option<T>, String> {
        self.optional(str::parse)
    }

    /// One of an enum's words, which has `yes` and `no` in all their spellings.
    pub fn word_or_boolean<T: FromStr<Err = String>>(&self) -> Result<T, String> {
        self.boolean().map_or(self.value, |truth| if truth { "yes" } else { "no" }).parse()
    }

    pub fn text(&mut self) -> Result<Option<String>, String> {
        Ok(Some(self.specifiers.expand(self.value)?).filter(|text| !text.is_empty()))
    }

    pub fn words(&mut self) -> Result<Vec<String>, String> {
        words(self.value)?.iter().map(|word| self.specifiers.expand(&word.text)).collect()
    }

    /// Each word is `NAME=VALUE`.
    pub fn pairs(&mut self) -> Result<Vec<(String, String)>, String> {
        let pair = |word: String| match word.split_once('=') {
            Some((name, value)) if !name.is_empty() && !name.contains(char::is_whitespace) => {
                Ok((name.to_owned(), value.to_owned()))
            }
            _ => Err(format!("expected NAME=VALUE, found \"{word:.40}\"; put a value with blanks in quotes")),
        };
        self.words()?.into_iter().map(pair).collect()
    }

    pub fn absolute(&mut self, path: &str) -> Result<String, String> {
        let path = self.specifiers.expand(path)?;
        if path.starts_with('/') { Ok(path) } else { Err(format!("\"{path:.200}\" is not an absolute path")) }
    }

    /// Adds to a list, or empties it if the value is empty.
    pub fn extend<T>(
        &mut self,
        list: &mut (impl Default + Extend<T>),
        read: impl FnOnce(&mut Self) -> Result<Vec<T>, String>,
    ) -> Result<(), String> {
        if self.value.is_empty() {
            std::mem::take(list);
        } else {
            list.extend(read(self)?);
        }
        Ok(())
    }

    /// A lone `;` parts commands.
    pub fn commands(&mut self) -> Result<Vec<ExecCommand>, String> {
        let mut commands = Vec::new();
        for line in words(self.value)?.split(|word| word.raw == ";") {
            let Some((first, arguments)) = line.split_first() else { continue };
            let program = first.text.trim_start_matches(['-', '@', ':', '+', '!']);
            let prefixes = &first.text[..first.text.len() - program.len()];
            let program = checked_program(self.specifiers.expand(program)?)?;
            let mut argv = if prefixes.contains('@') { Vec::new() } else { vec![program.clone()] };
            for word in arguments {
                argv.push(if word.raw == "\\;" { ";".to_owned() } else { self.specifiers.expand(&word.text)? });
            }
            if argv.is_empty() {
                return Err("after the prefix @, the program is followed by its argv[0]".to_owned());
            }
            commands.push(ExecCommand {
                program,
                argv,
                ignore_failure: prefixes.contains('-'),
                literal: prefixes.contains(':'),
                // `!!` is for kernels with no ambient capabilities, and does nothing elsewhere.
                privileged: prefixes.contains('+') || prefixes.matches('!').count() == 1,
                unconfined: prefixes.contains('+'),
            });
        }
        Ok(commands)
    }
}

fn checked_program(program: String) -> Result<String, String> {
    if program.is_empty() {
        Err("the program is missing".to_owned())
    } else if program.starts_with('$') {
        Err("the program cannot be a variable; write its path, or run it through /usr/bin/env".to_owned())
    } else if program.contains('/') && !program.starts_with('/') {
        Err(format!("the program {program:.200} is neither an absolute path nor a bare name"))
    } else {
        Ok(program)
    }
}
