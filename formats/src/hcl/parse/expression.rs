//! Expressions.

use super::Parser;
use crate::{
    hcl::syntax::{Comprehension, Expression, Form, Loop, Operator, Step},
    source::Fault,
    value::Value,
};

/// With their precedence. A token comes before those that it begins with.
const OPERATORS: [(&str, Operator, u8); 13] = [
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::NotEqual, 3),
    ("<=", Operator::LessOrEqual, 4),
    (">=", Operator::GreaterOrEqual, 4),
    ("<", Operator::Less, 4),
    (">", Operator::Greater, 4),
    ("+", Operator::Add, 5),
    ("-", Operator::Subtract, 5),
    ("*", Operator::Multiply, 6),
    ("/", Operator::Divide, 6),
    ("%", Operator::Remainder, 6),
];

impl<'s> Parser<'s> {
    pub(super) fn expression(&mut self) -> Result<Expression<'s>, Fault> {
        self.skip()?;
        let start = self.position;
        self.nested(|parser| {
            let first = parser.chain(0)?;
            if !parser.eat("?")? {
                return Ok(first);
            }
            let then = parser.expression()?;
            parser.expect(":")?;
            let parts = Box::new([first, then, parser.expression()?]);
            Ok(Expression { at: parser.since(start), form: Form::Conditional(parts) })
        })
    }

    /// Reads operands for as long as operators that bind tighter than `above` join them.
    fn chain(&mut self, above: u8) -> Result<Expression<'s>, Fault> {
        self.skip()?;
        let start = self.position;
        let first = self.term()?;
        let mut others = Vec::new();
        loop {
            self.skip()?;
            let rest = self.rest();
            let next = OPERATORS.iter().find(|(token, ..)| rest.starts_with(token));
            let Some(&(token, operator, precedence)) = next.filter(|(.., precedence)| *precedence > above) else {
                break;
            };
            self.position += token.len();
            others.push((operator, self.nested(|parser| parser.chain(precedence))?));
        }
        if others.is_empty() {
            return Ok(first);
        }
        Ok(Expression { at: self.since(start), form: Form::Chain(Box::new(first), others) })
    }

    fn term(&mut self) -> Result<Expression<'s>, Fault> {
        self.skip()?;
        self.count_node()?;
        let start = self.position;
        let form = match self.peek() {
            Some(sign @ (b'-' | b'!')) => {
                self.position += 1;
                let operand = Box::new(self.nested(Self::term)?);
                if sign == b'-' { Form::Negate(operand) } else { Form::Not(operand) }
            }
            Some(b'"') => self.quoted()?,
            Some(b'<') if self.rest().starts_with("<<") => self.heredoc()?,
            Some(b'0'..=b'9') => self.number()?,
            Some(b'(') => self.enclosed(Self::parenthesis)?,
            Some(b'[') => self.enclosed(Self::list)?,
            Some(b'{') => self.object()?,
            _ => self.named()?,
        };
        let inner = self.since(start);
        let (steps, end) = self.steps()?;
        let form = match form {
            Form::Reference { root, .. } => Form::Reference { root, steps, written: &self.text[start..end] },
            form if steps.is_empty() => return Ok(Expression { at: inner, form }),
            form => Form::Traversal(Box::new(Expression { at: inner, form }), steps),
        };
        self.position = end;
        Ok(Expression { at: self.since(start), form })
    }

    /// Also gives where the last step ends.
    fn steps(&mut self) -> Result<(Vec<Step<'s>>, usize), Fault> {
        let mut steps = Vec::new();
        loop {
            let end = self.position;
            self.skip()?;
            let step = if self.eat("[")? {
                self.enclosed(|parser| {
                    let step =
                        if parser.eat("*")? { Step::Splat { full: true } } else { Step::Index(parser.expression()?) };
                    parser.expect("]").map(|()| step)
                })?
            } else if self.rest().starts_with("...") || !self.eat(".")? {
                return Ok((steps, end));
            } else if self.eat("*")? {
                Step::Splat { full: false }
            } else {
                match self.take_while(|letter| letter.is_ascii_digit()) {
                    "" => Step::Attribute(self.name("a name after the dot")?),
                    digits => Step::Attribute(digits),
                }
            };
            self.count_node()?;
            steps.push(step);
        }
    }

    fn number(&mut self) -> Result<Form<'s>, Fault> {
        let start = self.position;
        let is_digit = |letter: char| letter.is_ascii_digit();
        self.take_while(is_digit);
        for marks in [&["."][..], &["e", "E", "e+", "E+", "e-", "E-"]] {
            let rest = self.rest();
            if let Some(mark) =
                marks.iter().find(|mark| rest.strip_prefix(**mark).is_some_and(|r| r.starts_with(is_digit)))
            {
                self.position += mark.len();
                self.take_while(is_digit);
            }
        }
        let number = Value::from_digits(&self.text[start..self.position]);
        number.map(Form::Literal).map_err(|message| self.since(start).fault(message))
    }

    fn named(&mut self) -> Result<Form<'s>, Fault> {
        let name = self.name("a value")?;
        let end = self.position;
        if self.eat("(")? {
            return self.enclosed(|parser| parser.call(name));
        }
        self.position = end;
        Ok(match name {
            "null" => Form::Literal(Value::Null),
            "true" | "false" => Form::Literal((name == "true").into()),
            _ => Form::Reference { root: name, steps: Vec::new(), written: name },
        })
    }

    fn call(&mut self, name: &'s str) -> Result<Form<'s>, Fault> {
        let (mut arguments, mut spread_last) = (Vec::new(), false);
        while !self.eat(")")? {
            arguments.push(self.expression()?);
            spread_last = self.eat("...")?;
            if spread_last || !self.eat(",")? {
                self.expect(")")?;
                break;
            }
        }
        Ok(Form::Call { name, arguments, spread_last })
    }

    fn parenthesis(&mut self) -> Result<Form<'s>, Fault> {
        self.position += 1;
        let inner = self.expression()?;
        self.expect(")")?;
        Ok(Form::Chain(Box::new(inner), Vec::new()))
    }

    fn list(&mut self) -> Result<Form<'s>, Fault> {
        self.position += 1;
        if self.eat_keyword("for")? {
            return self.comprehension("]");
        }
        let mut items = Vec::new();
        while !self.eat("]")? {
            items.push(self.expression()?);
            if !self.eat(",")? && self.peek() != Some(b']') {
                return Err(self.unexpected("a comma or ]"));
            }
        }
        Ok(Form::List(items))
    }

    fn object(&mut self) -> Result<Form<'s>, Fault> {
        self.position += 1;
        self.skip_lines()?;
        if self.eat_keyword("for")? {
            return self.enclosed(|parser| parser.comprehension("}"));
        }
        let outer = std::mem::replace(&mut self.enclosed, false);
        let mut entries = Vec::new();
        while !self.eat("}")? {
            let mut key = self.expression()?;
            if let Some(word) = key.word() {
                key.form = Form::Literal(word.into());
            }
            if !self.eat(":")? {
                self.expect("=")?;
            }
            entries.push((key, self.expression()?));
            if !self.eat(",")? && !matches!(self.peek(), Some(b'\n' | b'}')) {
                return Err(self.unexpected("a comma, a new line or }"));
            }
            self.skip_lines()?;
        }
        self.enclosed = outer;
        Ok(Form::Object(entries))
    }

    fn comprehension(&mut self, closing: &str) -> Result<Form<'s>, Fault> {
        let head = self.loop_head()?;
        self.expect(":")?;
        let mut key = None;
        if closing == "}" {
            key = Some(self.expression()?);
            self.expect("=>")?;
        }
        let value = self.expression()?;
        let grouped = key.is_some() && self.eat("...")?;
        let condition = if self.eat_keyword("if")? { Some(self.expression()?) } else { None };
        self.expect(closing)?;
        Ok(Form::For(Box::new(Comprehension { head, key, value, grouped, condition })))
    }

    pub(super) fn loop_head(&mut self) -> Result<Loop<'s>, Fault> {
        let first = self.name("a name after for")?;
        let (key, value) = if self.eat(",")? { (Some(first), self.name("a second name")?) } else { (None, first) };
        if !self.eat_keyword("in")? {
            return Err(self.unexpected("in"));
        }
        Ok(Loop { key, value, collection: self.expression()? })
    }
}
