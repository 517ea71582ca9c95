//! The arguments of a field. One that is null counts as left out.

use async_graphql::{Value, dynamic::ResolverContext};
use berth_domain::{Timestamp, log::Moment};
use berth_projections::RecordFilter;

use crate::{
    moment::{parse_moment, parse_time},
    problem::Problem,
};

/// No name and no useful search is longer.
const TEXT_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(&'a ResolverContext<'a>);

impl<'a> Arguments<'a> {
    pub(super) fn of(context: &'a ResolverContext<'a>) -> Self {
        Self(context)
    }

    pub(super) fn flag(self, name: &str) -> bool {
        self.get(name) == Some(&Value::Boolean(true))
    }

    pub(super) fn text(self, name: &str) -> Result<Option<String>, Problem> {
        self.parsed(name, |text| Ok(text.to_owned()))
    }

    pub(super) fn number(self, name: &str) -> Result<Option<u64>, Problem> {
        self.parsed(name, |text| text.parse().map_err(|_| format!("{text:.40} is not a whole number from 0 up")))
    }

    pub(super) fn moment(self, name: &str) -> Result<Option<Moment>, Problem> {
        self.parsed(name, parse_moment)
    }

    /// Some of `known`. One word stands for a list of one.
    pub(super) fn words(self, name: &str, known: &[&str]) -> Result<Option<Vec<String>>, Problem> {
        let given = match self.get(name) {
            None => return Ok(None),
            Some(Value::List(words)) => words.as_slice(),
            Some(word) => std::slice::from_ref(word),
        };
        if let Some(unknown) = given.iter().find(|word| !known.iter().any(|known| **word == Value::from(*known))) {
            return Err(fault(name, format!("{:.40} is not one of: {}", unknown.to_string(), known.join(", "))));
        }
        Ok(Some(
            known.iter().filter(|word| given.contains(&Value::from(**word))).map(|word| (*word).to_owned()).collect(),
        ))
    }

    pub(super) fn record_filter(self) -> Result<RecordFilter, Problem> {
        let time = |name| self.parsed::<Timestamp>(name, parse_time);
        Ok(RecordFilter {
            job: self.text("job")?,
            pool: self.text("pool")?,
            actor: self.text("actor")?,
            command: self.text("command")?,
            text: self.text("text")?,
            since: time("since")?,
            until: time("until")?,
            from: self.number("from")?,
            to: self.number("to")?,
        })
    }

    pub(super) fn parsed<T>(self, name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Problem> {
        let parsed = self.get(name).map(|value| match value {
            Value::String(text) if text.len() > TEXT_BYTES => {
                Err(format!("it is longer than the limit of {TEXT_BYTES} bytes"))
            }
            Value::String(text) if text.contains('\0') => Err("it holds a NUL".to_owned()),
            Value::String(text) => parse(text),
            Value::Number(number) => parse(&number.to_string()),
            _ => Err("it must be text or a number".to_owned()),
        });
        parsed.transpose().map_err(|cause| fault(name, cause))
    }

    fn get(self, name: &str) -> Option<&'a Value> {
        self.0.args.as_index_map().get(name).filter(|value| **value != Value::Null)
    }
}

pub(super) fn fault(name: &str, cause: String) -> Problem {
    Problem::invalid(format!("the argument `{name}` is wrong: {cause}"))
}
