//! The parser's cursor, and bodies.

mod expression;
mod text;

use std::rc::Rc;

use berth_domain::limits;

use super::syntax::{AttributeSyntax, BlockSyntax, Body, Expression, Form};
use crate::{
    source::{At, Fault, too_deep},
    value::Value,
};

/// Expressions, blocks and lines of heredocs in one file.
const MOST_NODES: usize = 500_000;

pub(super) fn file(text: &str) -> Result<Body<'_>, Fault> {
    Parser::new(text, None).body(None)
}

/// Reads text that was quoted in a file, or given outside it. All its faults point at `at`.
pub(super) fn expression(text: &str, at: At) -> Result<Expression<'_>, Fault> {
    let mut parser = Parser::new(text, Some(at));
    let expression = parser.enclosed(Parser::expression)?;
    parser.skip_lines()?;
    if parser.rest().is_empty() { Ok(expression) } else { Err(parser.unexpected("the end of the value")) }
}

/// Reads the content of a JSON string. All its faults point at `at`.
pub(super) fn template(text: &str, at: At) -> Result<Expression<'_>, Fault> {
    Ok(Expression { at, form: Parser::new(text, Some(at)).bare_template()? })
}

struct Parser<'s> {
    text: &'s str,
    position: usize,
    pinned: Option<At>,
    /// Between brackets, a line's end is a blank.
    enclosed: bool,
    depth: usize,
    nodes: usize,
}

impl<'s> Parser<'s> {
    fn new(text: &'s str, pinned: Option<At>) -> Self {
        Self { text, position: 0, pinned, enclosed: false, depth: 0, nodes: 0 }
    }

    fn body(&mut self, opening: Option<At>) -> Result<Body<'s>, Fault> {
        let mut body = Body::default();
        loop {
            self.skip_lines()?;
            match (self.peek(), opening) {
                (None, None) => break,
                (None, Some(at)) => return Err(at.fault("this block is not closed: a } is missing")),
                (Some(b'}'), Some(_)) => {
                    self.position += 1;
                    break;
                }
                (Some(b'"'), _) => {
                    return Err(self.here("a key in a block cannot be quoted; for such keys write NAME = { … }"));
                }
                _ => self.item(&mut body)?,
            }
        }
        let mut names: Vec<_> = body.attributes.iter().map(|attribute| (attribute.name, attribute.at)).collect();
        names.sort_by_key(|(name, _)| *name);
        match names.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(&[_, (name, at)]) => Err(at.fault(format!("{name} is set twice"))),
            _ => Ok(body),
        }
    }

    fn item(&mut self, body: &mut Body<'s>) -> Result<(), Fault> {
        let start = self.position;
        let name = self.name("a setting or a block")?;
        let at = self.since(start);
        self.count_node()?;
        if self.eat("=")? {
            body.attributes.push(AttributeSyntax { name, at, value: self.expression()? });
        } else {
            let mut labels = Vec::new();
            while !self.eat("{")? {
                labels.push(self.label()?);
            }
            body.blocks.push(BlockSyntax { name, at, labels, body: self.nested(|parser| parser.body(Some(at)))? });
        }
        self.skip()?;
        match self.peek() {
            None | Some(b'\n' | b'}') => Ok(()),
            Some(b',') => Err(self.here("settings are not separated by commas; put each on a line of its own")),
            Some(_) => Err(self.unexpected("the end of the line")),
        }
    }

    fn label(&mut self) -> Result<Rc<str>, Fault> {
        let start = self.position;
        self.count_node()?;
        if self.peek() != Some(b'"') {
            return self.name("= or {").map(Rc::from);
        }
        match self.quoted()? {
            Form::Literal(Value::Text(label)) => Ok(label),
            _ => Err(self.since(start).fault("a block's label cannot hold ${…} or %{…}")),
        }
    }

    fn rest(&self) -> &'s str {
        &self.text[self.position..]
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'s str {
        let rest = self.rest();
        let length = rest.find(|letter| !wanted(letter)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    /// Passes blanks and comments.
    fn skip(&mut self) -> Result<(), Fault> {
        loop {
            match self.text.as_bytes()[self.position..] {
                [b' ' | b'\t', ..] => self.position += 1,
                [b'\n', ..] if self.enclosed => self.position += 1,
                [b'#', ..] | [b'/', b'/', ..] => _ = self.take_while(|letter| letter != '\n'),
                [b'/', b'*', ..] => match self.rest()[2..].find("*/") {
                    Some(length) => self.position += length + 4,
                    None => return Err(self.here("this comment is not closed: a */ is missing")),
                },
                _ => return Ok(()),
            }
        }
    }

    fn skip_lines(&mut self) -> Result<(), Fault> {
        self.enclosed(Self::skip)
    }

    fn eat(&mut self, token: &str) -> Result<bool, Fault> {
        self.skip()?;
        let found = self.rest().starts_with(token);
        self.position += if found { token.len() } else { 0 };
        Ok(found)
    }

    fn expect(&mut self, token: &str) -> Result<(), Fault> {
        if self.eat(token)? { Ok(()) } else { Err(self.unexpected(token)) }
    }

    fn eat_keyword(&mut self, keyword: &str) -> Result<bool, Fault> {
        self.skip()?;
        let found = self.rest().strip_prefix(keyword).is_some_and(|after| !after.starts_with(continues_name));
        self.position += if found { keyword.len() } else { 0 };
        Ok(found)
    }

    fn name(&mut self, expected: &str) -> Result<&'s str, Fault> {
        self.skip()?;
        if self.rest().starts_with(|letter: char| letter.is_alphabetic() || letter == '_') {
            Ok(self.take_while(continues_name))
        } else {
            Err(self.unexpected(expected))
        }
    }

    fn enclosed<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        let outer = std::mem::replace(&mut self.enclosed, true);
        let parsed = parse(self);
        self.enclosed = outer;
        parsed
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.depth >= limits::NESTING {
            return Err(self.here(too_deep()));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn count_node(&mut self) -> Result<(), Fault> {
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return Err(self.here(format!("the file has more than the limit of {MOST_NODES} values and lines")));
        }
        Ok(())
    }

    fn since(&self, start: usize) -> At {
        self.pinned.unwrap_or(At::new(start, self.position))
    }

    fn here(&self, message: impl Into<String>) -> Fault {
        self.pinned.unwrap_or(At::new(self.position, self.position + 1)).fault(message)
    }

    fn unexpected(&self, expected: &str) -> Fault {
        let found = match self.rest().chars().next() {
            None => "the end of the text".to_owned(),
            Some('\n') => "the end of the line".to_owned(),
            Some('\'' | '“' | '”') => "a quotation mark that HCL does not know; use \"".to_owned(),
            Some('\u{a0}') => "a no-break space; use a plain one".to_owned(),
            Some(letter) => format!("{letter:?}"),
        };
        self.here(format!("expected {expected}, found {found}"))
    }
}

fn continues_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '-'
}
