//! HCL as it is written.

use std::rc::Rc;

use crate::{source::At, value::Value};

#[derive(Default)]
pub(super) struct Body<'s> {
    pub attributes: Vec<AttributeSyntax<'s>>,
    pub blocks: Vec<BlockSyntax<'s>>,
}

impl<'s> Body<'s> {
    pub fn attribute(&self, name: &str) -> Option<&Expression<'s>> {
        self.attributes.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }
}

pub(super) struct AttributeSyntax<'s> {
    pub name: &'s str,
    pub at: At,
    pub value: Expression<'s>,
}

pub(super) struct BlockSyntax<'s> {
    pub name: &'s str,
    pub at: At,
    pub labels: Vec<Rc<str>>,
    pub body: Body<'s>,
}

pub(super) struct Expression<'s> {
    pub at: At,
    pub form: Form<'s>,
}

impl<'s> Expression<'s> {
    /// The name, if that is all there is.
    pub fn word(&self) -> Option<&'s str> {
        match &self.form {
            Form::Reference { root, steps, .. } if steps.is_empty() => Some(root),
            _ => None,
        }
    }
}

pub(super) enum Form<'s> {
    Literal(Value),
    Template(Vec<Part<'s>>),
    List(Vec<Expression<'s>>),
    Object(Vec<(Expression<'s>, Expression<'s>)>),
    Reference {
        root: &'s str,
        steps: Vec<Step<'s>>,
        written: &'s str,
    },
    Traversal(Box<Expression<'s>>, Vec<Step<'s>>),
    Call {
        name: &'s str,
        arguments: Vec<Expression<'s>>,
        spread_last: bool,
    },
    Not(Box<Expression<'s>>),
    Negate(Box<Expression<'s>>),
    /// Applied from left to right. A long chain is a long list, not a deep tree.
    Chain(Box<Expression<'s>>, Vec<(Operator, Expression<'s>)>),
    Conditional(Box<[Expression<'s>; 3]>),
    For(Box<Comprehension<'s>>),
}

pub(super) enum Step<'s> {
    Attribute(&'s str),
    Index(Expression<'s>),
    /// `[*]` applies all later steps to each element; `.*` only the attributes that follow it.
    Splat {
        full: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// `for KEY, VALUE in COLLECTION`.
pub(super) struct Loop<'s> {
    pub key: Option<&'s str>,
    pub value: &'s str,
    pub collection: Expression<'s>,
}

pub(super) struct Comprehension<'s> {
    pub head: Loop<'s>,
    /// With it the result is a map.
    pub key: Option<Expression<'s>>,
    pub value: Expression<'s>,
    pub grouped: bool,
    pub condition: Option<Expression<'s>>,
}

pub(super) enum Part<'s> {
    Text(String),
    Insert(Expression<'s>),
    If(Box<Expression<'s>>, Vec<Part<'s>>, Vec<Part<'s>>),
    For(Box<Loop<'s>>, Vec<Part<'s>>),
}
