//! Splits a template into text and actions, and an action into tokens.

use super::Fault;
use crate::value::Value;

/// Each is kept in memory until the template has been rendered.
const MOST_TOKENS: usize = 200_000;
const BLANKS: [char; 4] = [' ', '\t', '\r', '\n'];

pub(super) enum Piece<'t> {
    Text(&'t str),
    /// With the offset of its left delimiter.
    Action(usize, Vec<Token<'t>>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'t> {
    Word(&'t str),
    /// With its `$`.
    Variable(&'t str),
    Dot,
    /// A field of the token just before it. `.Name` is a dot and a field.
    Field(&'t str),
    Literal(Value),
    Mark(&'static str),
}

pub(super) fn pieces<'t>(text: &'t str, left: &str, right: &str) -> Result<Vec<Piece<'t>>, Fault> {
    let (mut pieces, mut rest, mut room) = (Vec::new(), text, MOST_TOKENS);
    while let Some((before, inside)) = rest.split_once(left) {
        let offset = text.len() - rest.len() + before.len();
        let trimmed = inside.strip_prefix('-').and_then(|inside| inside.strip_prefix(BLANKS));
        pieces.push(Piece::Text(if trimmed.is_some() { before.trim_end_matches(BLANKS) } else { before }));
        let mut lexer = Lexer { rest: trimmed.unwrap_or(inside), right, room: &mut room };
        pieces.extend(lexer.action().map_err(|message| (offset, message))?.map(|tokens| Piece::Action(offset, tokens)));
        rest = lexer.rest;
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

struct Lexer<'t, 'a> {
    rest: &'t str,
    right: &'a str,
    room: &'a mut usize,
}

impl<'t> Lexer<'t, '_> {
    /// None for a comment.
    fn action(&mut self) -> Result<Option<Vec<Token<'t>>>, String> {
        let is_comment = self.rest.starts_with("/*");
        if is_comment {
            self.rest = self.rest[2..].split_once("*/").ok_or("a comment is not closed")?.1;
        }
        let mut tokens = Vec::new();
        loop {
            let too_many = || format!("there are more words than the limit of {MOST_TOKENS}");
            *self.room = self.room.checked_sub(1).ok_or_else(too_many)?;
            let next = self.rest.trim_start_matches(BLANKS);
            let after_blank = next.len() < self.rest.len();
            let trimming_end =
                next.strip_prefix('-').filter(|_| after_blank).and_then(|end| end.strip_prefix(self.right));
            if let Some(rest) =
                trimming_end.map(|rest| rest.trim_start_matches(BLANKS)).or(next.strip_prefix(self.right))
            {
                self.rest = rest;
                return Ok((!is_comment).then_some(tokens));
            } else if is_comment || next.is_empty() {
                return Err(format!("a {} is missing", self.right));
            }
            self.rest = next;
            self.token(&mut tokens, after_blank)?;
        }
    }

    fn token(&mut self, tokens: &mut Vec<Token<'t>>, after_blank: bool) -> Result<(), String> {
        if let Some(mark) = [":=", "=", "|", "(", ")", ","].into_iter().find(|mark| self.rest.starts_with(mark)) {
            self.rest = &self.rest[mark.len()..];
            tokens.push(Token::Mark(mark));
            return Ok(());
        }
        let mut letters = self.rest.chars();
        let (first, second) = (letters.next().unwrap_or_default(), letters.next().unwrap_or_default());
        let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let token = match first {
            '"' => Token::Literal(self.quoted('"')?.into()),
            '\'' => Token::Literal((self.quoted('\'')?.chars().next().unwrap_or_default() as usize).into()),
            '`' => {
                let (raw, rest) = self.rest[1..].split_once('`').ok_or("a ` is not closed")?;
                self.rest = rest;
                Token::Literal(raw.into())
            }
            '$' => Token::Variable(self.take(1, is_name)),
            _ if first.is_ascii_digit() || "+-.".contains(first) && second.is_ascii_digit() => {
                Token::Literal(number(self.take(1, |letter| is_name(letter) || letter == '.'))?)
            }
            '.' => {
                let name = &self.take(1, is_name)[1..];
                let follows = matches!(
                    tokens.last(),
                    Some(Token::Word(_) | Token::Variable(_) | Token::Field(_) | Token::Mark(")"))
                );
                if after_blank || !follows || name.is_empty() {
                    tokens.push(Token::Dot);
                }
                tokens.extend((!name.is_empty()).then_some(Token::Field(name)));
                return Ok(());
            }
            _ if is_name(first) => match self.take(0, is_name) {
                "true" => Token::Literal(true.into()),
                "false" => Token::Literal(false.into()),
                "nil" => Token::Literal(Value::Null),
                word => Token::Word(word),
            },
            _ => return Err(format!("{first:?} cannot stand in an action")),
        };
        tokens.push(token);
        Ok(())
    }

    /// Takes `head` bytes, and then the letters that pass the test.
    fn take(&mut self, head: usize, test: impl Fn(char) -> bool) -> &'t str {
        let rest = self.rest[head..].trim_start_matches(test);
        let taken = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        taken
    }

    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let (mut text, mut letters) = (String::new(), self.rest[1..].chars());
        loop {
            match letters.next().filter(|letter| *letter != '\n').ok_or_else(|| format!("a {quote} is not closed"))? {
                '\\' => text.push(escaped(&mut letters).ok_or("an escape in a string is malformed")?),
                letter if letter == quote => break,
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(text)
    }
}

fn escaped(letters: &mut std::str::Chars) -> Option<char> {
    let (mut digits, count, radix) = match letters.next()? {
        'x' => (String::new(), 2, 16),
        'u' => (String::new(), 4, 16),
        'U' => (String::new(), 8, 16),
        digit @ '0'..='3' => (digit.to_string(), 2, 8),
        name => return "abfnrtv\\\"'".find(name).map(|index| b"\x07\x08\x0c\n\r\t\x0b\\\"'"[index].into()),
    };
    digits.extend(letters.take(count));
    char::from_u32(u32::from_str_radix(&digits, radix).ok()?)
}

fn number(digits: &str) -> Result<Value, String> {
    let digits = digits.replace('_', "");
    let based = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .iter()
        .find_map(|(prefix, radix)| usize::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    based.map_or_else(|| Value::from_digits(&digits), |number| Ok(number.into()))
}
