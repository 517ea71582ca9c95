//! From tokens to a tree.

use std::collections::BTreeMap;

use berth_domain::limits;

use super::{
    Fault,
    lex::{self, Piece, Token},
};
use crate::{source::too_deep, value::Value};

#[derive(Default)]
pub(super) struct Tree<'t> {
    pub body: Vec<Node<'t>>,
    pub defined: BTreeMap<String, Vec<Node<'t>>>,
    /// Each function that is named, and where it first is.
    pub functions: BTreeMap<&'t str, usize>,
}

pub(super) enum Node<'t> {
    Text(&'t str),
    Print(Pipeline<'t>),
    /// The first branch that runs ends the search, and `otherwise` is for when none does.
    Control {
        branches: Vec<Branch<'t>>,
        otherwise: Vec<Node<'t>>,
    },
    Include {
        name: String,
        argument: Pipeline<'t>,
    },
    Break,
    Continue,
}

pub(super) struct Branch<'t> {
    /// `if`, `with` or `range`.
    pub keyword: &'t str,
    pub subject: Pipeline<'t>,
    pub body: Vec<Node<'t>>,
}

pub(super) struct Pipeline<'t> {
    pub offset: usize,
    pub variables: Vec<&'t str>,
    /// `:=`, and not `=`.
    pub declares: bool,
    /// Each has a first operand, and is given the result of the one before as its last argument.
    pub commands: Vec<Vec<Operand<'t>>>,
}

pub(super) struct Operand<'t> {
    pub term: Term<'t>,
    pub fields: Vec<&'t str>,
}

pub(super) enum Term<'t> {
    Dot,
    Literal(Value),
    Variable(&'t str),
    Function(&'t str),
    Nested(Pipeline<'t>),
}

pub(super) fn tree<'t>(text: &'t str, left: &str, right: &str) -> Result<Tree<'t>, Fault> {
    let pieces = lex::pieces(text, left, right)?.into_iter();
    let mut parser = Parser { pieces, tokens: Vec::new(), offset: 0, loops: 0, tree: Tree::default() };
    match parser.nodes(0) {
        Ok((body, None)) => Ok(Tree { body, ..parser.tree }),
        Ok((_, Some(keyword))) => Err((parser.offset, format!("this {keyword} has no if, with or range before it"))),
        Err(message) => Err((parser.offset, message)),
    }
}

struct Parser<'t> {
    pieces: std::vec::IntoIter<Piece<'t>>,
    /// What is left of the current action, last first.
    tokens: Vec<Token<'t>>,
    offset: usize,
    /// The ranges that are open.
    loops: usize,
    tree: Tree<'t>,
}

impl<'t> Parser<'t> {
    /// Reads up to an `end` or an `else`, and says which. None is the end of the text.
    fn nodes(&mut self, depth: usize) -> Result<(Vec<Node<'t>>, Option<&'t str>), String> {
        let mut nodes = Vec::new();
        loop {
            self.finish_action()?;
            match self.pieces.next() {
                None => return Ok((nodes, None)),
                Some(Piece::Text(text)) => nodes.push(Node::Text(text)),
                Some(Piece::Action(offset, tokens)) => {
                    (self.offset, self.tokens) = (offset, tokens.into_iter().rev().collect());
                    match self.keyword(&["end", "else"]) {
                        None => nodes.extend(self.action(depth)?),
                        keyword => return Ok((nodes, keyword)),
                    }
                }
            }
        }
    }

    fn action(&mut self, depth: usize) -> Result<Option<Node<'t>>, String> {
        if depth >= limits::NESTING {
            return Err(too_deep());
        }
        Ok(match self.keyword(&["if", "with", "range", "break", "continue", "define", "block", "template"]) {
            None => Some(Node::Print(self.pipeline(depth)?)),
            Some(keyword @ ("break" | "continue")) if self.loops == 0 => {
                return Err(format!("{keyword} stands outside a range"));
            }
            Some("break") => Some(Node::Break),
            Some("continue") => Some(Node::Continue),
            Some(keyword @ ("define" | "block" | "template")) => self.named(keyword, depth)?,
            Some(keyword) => Some(self.control(keyword, depth)?),
        })
    }

    fn control(&mut self, mut keyword: &'t str, depth: usize) -> Result<Node<'t>, String> {
        let (mut branches, start) = (Vec::new(), self.offset);
        loop {
            let (subject, is_loop) = (self.pipeline(depth)?, usize::from(keyword == "range"));
            if subject.variables.len() > 1 + is_loop {
                return Err(format!("{keyword} sets too many variables"));
            }
            self.loops += is_loop;
            let (body, closer) = self.nodes(depth + 1)?;
            self.loops -= is_loop;
            branches.push(Branch { keyword, subject, body });
            if closer != Some("else") {
                return self.ended((Vec::new(), closer), start).map(|otherwise| Node::Control { branches, otherwise });
            }
            let Some(next) = self.keyword(&["if", "with"]) else { break };
            keyword = next;
        }
        let last = self.nodes(depth + 1)?;
        self.ended(last, start).map(|otherwise| Node::Control { branches, otherwise })
    }

    fn named(&mut self, keyword: &str, depth: usize) -> Result<Option<Node<'t>>, String> {
        let Some(Token::Literal(Value::Text(name))) = self.tokens.pop() else {
            return Err(format!("{keyword} needs a name in quotes"));
        };
        let offset = self.offset;
        let argument = match self.tokens.is_empty() {
            true => Pipeline { offset, variables: Vec::new(), declares: false, commands: Vec::new() },
            false => self.pipeline(depth)?,
        };
        if keyword != "template" {
            let loops = std::mem::take(&mut self.loops);
            let body = self.nodes(depth + 1)?;
            let body = self.ended(body, offset)?;
            self.tree.defined.insert(name.to_string(), body);
            self.loops = loops;
        }
        Ok((keyword != "define").then(|| Node::Include { name: name.to_string(), argument }))
    }

    fn ended(&mut self, (body, closer): (Vec<Node<'t>>, Option<&str>), start: usize) -> Result<Vec<Node<'t>>, String> {
        match closer {
            Some("end") => Ok(body),
            Some(_) => Err("expected end, found else".to_owned()),
            None => {
                self.offset = start;
                Err("this is never closed with an end".to_owned())
            }
        }
    }

    fn pipeline(&mut self, depth: usize) -> Result<Pipeline<'t>, String> {
        use Token::{Mark, Variable};
        let (variables, mark) = match self.tokens[..] {
            [.., Mark(mark @ (":=" | "=")), Variable(only)] => (vec![only], mark),
            [.., Mark(mark @ (":=" | "=")), Variable(second), Mark(","), Variable(first)] => {
                (vec![first, second], mark)
            }
            _ => (Vec::new(), ""),
        };
        self.tokens.truncate(self.tokens.len() - 2 * variables.len());
        let mut commands = Vec::new();
        loop {
            let command = std::iter::from_fn(|| self.operand(depth).transpose()).collect::<Result<Vec<_>, _>>()?;
            if command.is_empty() {
                return Err("a value is missing".to_owned());
            }
            commands.push(command);
            if self.tokens.pop_if(|token| *token == Mark("|")).is_none() {
                return Ok(Pipeline { offset: self.offset, variables, declares: mark == ":=", commands });
            }
        }
    }

    fn operand(&mut self, depth: usize) -> Result<Option<Operand<'t>>, String> {
        let term = match self.tokens.pop_if(|token| !matches!(token, Token::Mark("|" | ")"))) {
            None => return Ok(None),
            Some(Token::Dot) => Term::Dot,
            Some(Token::Literal(value)) => Term::Literal(value),
            Some(Token::Variable(name)) => Term::Variable(name),
            Some(Token::Word(name)) => {
                self.tree.functions.entry(name).or_insert(self.offset);
                Term::Function(name)
            }
            Some(Token::Mark("(")) if depth >= limits::NESTING => return Err(too_deep()),
            Some(Token::Mark("(")) => {
                let nested = self.pipeline(depth + 1)?;
                self.tokens.pop().ok_or("a ( is not closed")?;
                Term::Nested(nested)
            }
            Some(Token::Mark(stray) | Token::Field(stray)) => return Err(format!("{stray:.40} cannot stand here")),
        };
        let mut fields = Vec::new();
        while let Some(Token::Field(name)) = self.tokens.pop_if(|token| matches!(token, Token::Field(_))) {
            fields.push(name);
        }
        Ok(Some(Operand { term, fields }))
    }

    fn keyword(&mut self, keywords: &[&str]) -> Option<&'t str> {
        match self.tokens.pop_if(|token| matches!(token, Token::Word(word) if keywords.contains(word))) {
            Some(Token::Word(keyword)) => Some(keyword),
            _ => None,
        }
    }

    fn finish_action(&self) -> Result<(), String> {
        if self.tokens.is_empty() { Ok(()) } else { Err("the action goes on after its end".to_owned()) }
    }
}
