//! Quoted strings and heredocs, with what is inserted into them.

use super::Parser;
use crate::{
    hcl::syntax::{Expression, Form, Loop, Part},
    source::{At, Fault},
};

#[derive(Clone, Copy, PartialEq)]
enum Ending<'s> {
    Quote,
    Marker(&'s str),
    EndOfText,
}

/// A template before its directives are matched. A text never reaches past the end of a line.
enum Piece<'s> {
    Text(String),
    Insert(Expression<'s>),
    If(Expression<'s>),
    For(Box<Loop<'s>>),
    /// `else`, `endif` or `endfor`.
    Closer(&'s str, At),
}

type Pieces<'s> = std::vec::IntoIter<Piece<'s>>;

impl<'s> Parser<'s> {
    pub(super) fn quoted(&mut self) -> Result<Form<'s>, Fault> {
        let start = self.position;
        self.position += 1;
        let plain = self.take_while(|letter| !matches!(letter, '"' | '\\' | '$' | '%' | '\n'));
        if self.peek() == Some(b'"') {
            self.position += 1;
            return Ok(Form::Literal(plain.into()));
        }
        self.position = start + 1;
        let pieces = self.pieces(Ending::Quote, self.since(start))?;
        self.assemble(pieces)
    }

    pub(super) fn heredoc(&mut self) -> Result<Form<'s>, Fault> {
        let start = self.position;
        let indented = self.rest().starts_with("<<-");
        self.position += if indented { 3 } else { 2 };
        let marker = self.name("the heredoc's marker, such as EOF")?;
        let opening = self.since(start);
        self.take_while(|letter| letter == ' ' || letter == '\t');
        if self.peek() != Some(b'\n') {
            return Err(self.unexpected("the end of the line after the heredoc's marker"));
        }
        self.position += 1;
        let mut pieces = self.pieces(Ending::Marker(marker), opening)?;
        if indented {
            dedent(&mut pieces);
        }
        self.assemble(pieces)
    }

    pub(super) fn bare_template(&mut self) -> Result<Form<'s>, Fault> {
        let pieces = self.pieces(Ending::EndOfText, self.since(0))?;
        self.assemble(pieces)
    }

    fn pieces(&mut self, ending: Ending, opening: At) -> Result<Vec<Piece<'s>>, Fault> {
        let (mut pieces, mut trim_next) = (Vec::new(), false);
        loop {
            self.count_node()?;
            if self.ends(ending, opening)? {
                return Ok(pieces);
            }
            let Some(after) = self.rest().strip_prefix("${").or(self.rest().strip_prefix("%{")) else {
                let text = self.line_of_text(ending == Ending::Quote)?;
                let trim = std::mem::take(&mut trim_next);
                pieces.push(Piece::Text(if trim { text.trim_start().to_owned() } else { text }));
                continue;
            };
            let is_insert = self.peek() == Some(b'$');
            self.position += 2;
            if after.starts_with('~') {
                self.position += 1;
                if let Some(Piece::Text(text)) = pieces.last_mut() {
                    text.truncate(text.trim_end().len());
                }
            }
            trim_next = self.enclosed(|parser| {
                pieces.push(if is_insert { parser.insert()? } else { parser.directive()? });
                let trim = parser.eat("~")?;
                if parser.eat("}")? {
                    return Ok(trim);
                }
                let mut fault = parser.unexpected("}");
                fault.message += "; to pass ${…} or %{…} on as text, write $${…} or %%{…}";
                Err(fault)
            })?;
        }
    }

    fn ends(&mut self, ending: Ending, opening: At) -> Result<bool, Fault> {
        match (ending, self.peek()) {
            (Ending::EndOfText, next) => Ok(next.is_none()),
            (Ending::Quote, None | Some(b'\n')) => {
                Err(opening.fault("this string is not closed on its line; for several lines use a heredoc"))
            }
            (Ending::Quote, next) => {
                self.position += usize::from(next == Some(b'"'));
                Ok(next == Some(b'"'))
            }
            (Ending::Marker(marker), None) => Err(opening.fault(format!("no line {marker:.40} ends this heredoc"))),
            (Ending::Marker(_), _) if !self.text[..self.position].ends_with('\n') => Ok(false),
            (Ending::Marker(marker), _) => {
                let line = self.rest().split('\n').next().unwrap_or_default();
                self.position += if line.trim() == marker { line.len() } else { 0 };
                Ok(line.trim() == marker)
            }
        }
    }

    fn line_of_text(&mut self, quoted: bool) -> Result<String, Fault> {
        let mut text = String::new();
        loop {
            text += self.take_while(|letter| !matches!(letter, '"' | '\\' | '$' | '%' | '\n'));
            match self.rest().as_bytes() {
                [] | [b'$' | b'%', b'{', ..] => return Ok(text),
                [b'"' | b'\n', ..] if quoted => return Ok(text),
                [b'\\', ..] if quoted => text.push(self.escape()?),
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => {
                    text += &self.rest()[1..3];
                    self.position += 3;
                }
                &[byte, ..] => {
                    text.push(byte.into());
                    self.position += 1;
                    if byte == b'\n' {
                        return Ok(text);
                    }
                }
            }
        }
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let rest = self.rest();
        let code = |end| char::from_u32(u32::from_str_radix(rest.get(2..end)?, 16).ok()?).map(|letter| (letter, end));
        let escaped = match rest.as_bytes().get(1) {
            Some(b'n') => Some(('\n', 2)),
            Some(b'r') => Some(('\r', 2)),
            Some(b't') => Some(('\t', 2)),
            Some(&byte @ (b'"' | b'\\')) => Some((byte.into(), 2)),
            Some(b'u') => code(6),
            Some(b'U') => code(10),
            _ => None,
        };
        let (letter, length) = escaped.ok_or_else(|| self.here("unknown escape; for a backslash write two"))?;
        self.position += length;
        Ok(letter)
    }

    fn insert(&mut self) -> Result<Piece<'s>, Fault> {
        let start = self.position;
        let mut expression = self.expression()?;
        // A name that is left for the agent keeps the blanks around it.
        if let Form::Reference { written, .. } = &mut expression.form {
            let whole = &self.text[start..self.position];
            if whole.trim_matches(' ') == *written {
                *written = whole;
            }
        }
        Ok(Piece::Insert(expression))
    }

    fn directive(&mut self) -> Result<Piece<'s>, Fault> {
        let start = self.position;
        match self.name("if, else, endif, for or endfor")? {
            "if" => self.expression().map(Piece::If),
            "for" => Ok(Piece::For(Box::new(self.loop_head()?))),
            word @ ("else" | "endif" | "endfor") => Ok(Piece::Closer(word, self.since(start))),
            word => {
                Err(self.since(start).fault(format!("unknown directive {word:.40}; to write %{{ as text, write %%{{")))
            }
        }
    }

    fn assemble(&mut self, pieces: Vec<Piece<'s>>) -> Result<Form<'s>, Fault> {
        let (parts, _) = self.parts(&mut pieces.into_iter(), &[], At::default())?;
        Ok(match parts.as_slice() {
            [] => Form::Literal("".into()),
            [Part::Text(text)] => Form::Literal(text.as_str().into()),
            _ => Form::Template(parts),
        })
    }

    /// Reads up to one of the `closers`, and says which it was.
    fn parts(&mut self, pieces: &mut Pieces<'s>, closers: &[&str], at: At) -> Result<(Vec<Part<'s>>, &'s str), Fault> {
        let mut parts = Vec::new();
        while let Some(piece) = pieces.next() {
            match (piece, parts.last_mut()) {
                (Piece::Text(text), Some(Part::Text(before))) => *before += &text,
                (Piece::Text(text), _) => parts.push(Part::Text(text)),
                (Piece::Insert(expression), _) => parts.push(Part::Insert(expression)),
                (Piece::If(condition), _) => parts.push(self.nested(|parser| {
                    let (then, closer) = parser.parts(pieces, &["endif", "else"], condition.at)?;
                    let otherwise = match closer {
                        "else" => parser.parts(pieces, &["endif"], condition.at)?.0,
                        _ => Vec::new(),
                    };
                    Ok(Part::If(Box::new(condition), then, otherwise))
                })?),
                (Piece::For(head), _) => {
                    let (body, _) = self.nested(|parser| parser.parts(pieces, &["endfor"], head.collection.at))?;
                    parts.push(Part::For(head, body));
                }
                (Piece::Closer(word, _), _) if closers.contains(&word) => return Ok((parts, word)),
                (Piece::Closer(word, at), _) => return Err(at.fault(format!("this {word} closes nothing"))),
            }
        }
        match closers.first() {
            Some(closer) => Err(at.fault(format!("the %{{ {closer} }} for this is missing"))),
            None => Ok((parts, "")),
        }
    }
}

/// Removes the indentation that all lines share. Blank lines neither count nor change.
fn dedent(pieces: &mut [Piece]) {
    let (mut begins_line, mut shared, mut lines) = (true, usize::MAX, Vec::new());
    for piece in pieces {
        let Piece::Text(text) = piece else {
            shared = if std::mem::take(&mut begins_line) { 0 } else { shared };
            continue;
        };
        let ends_line = text.ends_with('\n');
        if begins_line && !(ends_line && text.trim_start().is_empty()) {
            shared = shared.min(text.chars().take_while(|letter| letter.is_whitespace()).count());
            lines.push(text);
        }
        begins_line = ends_line;
    }
    for line in lines {
        let bytes: usize = line.chars().take(shared).map(char::len_utf8).sum();
        line.drain(..bytes);
    }
}
