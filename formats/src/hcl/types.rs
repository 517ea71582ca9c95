//! The types that a variable can declare.

use super::syntax::{Expression, Form};
use crate::{source::Fault, value::Value};

pub(super) enum Type {
    Any,
    String,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(Vec<(String, Type)>),
}

impl Type {
    pub fn read(expression: &Expression) -> Result<Self, Fault> {
        let unknown = || expression.at.fault("this is not a type; write one like string, number or list(string)");
        let Form::Call { name, arguments, .. } = &expression.form else {
            return match expression.word() {
                Some("any") => Ok(Self::Any),
                Some("string") => Ok(Self::String),
                Some("number") => Ok(Self::Number),
                Some("bool") => Ok(Self::Bool),
                _ => Err(unknown()),
            };
        };
        let [inner] = arguments.as_slice() else { return Err(unknown()) };
        match (*name, &inner.form) {
            ("list", _) => Ok(Self::List(Box::new(Self::read(inner)?))),
            ("set", _) => Ok(Self::Set(Box::new(Self::read(inner)?))),
            ("map", _) => Ok(Self::Map(Box::new(Self::read(inner)?))),
            ("tuple", Form::List(items)) => items.iter().map(Self::read).collect::<Result<_, _>>().map(Self::Tuple),
            ("object", Form::Object(fields)) => {
                let fields = fields.iter().map(|(key, field)| match &key.form {
                    Form::Literal(Value::Text(name)) => Ok((name.to_string(), Self::read(field)?)),
                    _ => Err(unknown()),
                });
                fields.collect::<Result<_, _>>().map(Self::Object)
            }
            _ => Err(unknown()),
        }
    }

    /// The type of a variable that declares only a default.
    pub fn like(default: &Value) -> Self {
        match default {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::Text(_) => Self::String,
            Value::List(_) | Value::Set(_) => Self::List(Box::new(Self::Any)),
            Value::Map(_) => Self::Map(Box::new(Self::Any)),
        }
    }

    /// Whether text from the command line is the value itself, and not an expression.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Any | Self::String | Self::Number | Self::Bool)
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        match self {
            _ if *value == Value::Null => Ok(Value::Null),
            Self::Any => Ok(value.clone()),
            Self::String => value.text().map(Value::Text),
            Self::Number => value.number().and_then(|_| Value::from_digits(&value.text()?)),
            Self::Bool => value.boolean().map(Value::Bool),
            Self::List(element) => value.list()?.iter().map(|item| element.convert(item)).collect(),
            Self::Set(element) => {
                let items: Result<Vec<_>, _> = value.list()?.iter().map(|item| element.convert(item)).collect();
                items.map(Value::set_of)
            }
            Self::Map(element) => {
                value.map()?.iter().map(|(key, item)| Ok((key.clone(), element.convert(item)?))).collect()
            }
            Self::Tuple(elements) if elements.len() != value.list()?.len() => {
                Err(format!("expected a list of {} elements", elements.len()))
            }
            Self::Tuple(elements) => {
                elements.iter().zip(value.list()?).map(|(kind, item)| kind.convert(item)).collect()
            }
            Self::Object(fields) => {
                let entries = value.map()?;
                let field = |(name, kind): &(String, Self)| match entries.get(name) {
                    Some(item) => Ok((name.clone(), kind.convert(item)?)),
                    None => Err(format!("the key {name} is missing")),
                };
                fields.iter().map(field).collect()
            }
        }
    }
}
