//! HCL's functions. Templates reach many of them under other names.

mod collections;
mod encoding;
mod files;
mod format;
mod numbers;
mod text;

use std::{collections::BTreeMap, path::Path, rc::Rc};

pub(crate) use encoding::go_json;
pub(crate) use format::format;
use regex::{Regex, RegexBuilder};

use crate::value::{Budget, Value};

/// What compiling a pattern counts as, and the memory that it may take.
const PATTERN_BYTES: usize = 256 << 10;

/// The arguments are paid for already, and the caller pays for the result. A function that can make far more than it
/// is given pays before it does.
pub(crate) fn call(name: &str, values: &[Value], budget: &mut Budget, folder: Option<&Path>) -> Result<Value, String> {
    let mut call = Call::new(values, budget);
    let groups = [text::call, collections::call, numbers::call, encoding::call];
    let result = groups.iter().find_map(|group| group(name, &mut call).transpose());
    let Some(result) = result.or_else(|| files::call(name, &mut call, folder).transpose()) else {
        return Err(format!("the function {name:.60} is not supported"));
    };
    result.and_then(|value| call.finish().map(|()| value)).map_err(|message| format!("{name}: {message}"))
}

/// A function's arguments, which it takes in order.
pub(crate) struct Call<'a> {
    values: &'a [Value],
    taken: usize,
    pub budget: &'a mut Budget,
}

impl<'a> Call<'a> {
    pub fn new(values: &'a [Value], budget: &'a mut Budget) -> Self {
        Self { values, taken: 0, budget }
    }

    pub fn optional(&mut self) -> Option<&'a Value> {
        self.values.get(self.taken).inspect(|_| self.taken += 1)
    }

    pub fn any(&mut self) -> Result<&'a Value, String> {
        self.optional().ok_or_else(|| format!("argument {} is missing", self.taken + 1))
    }

    pub fn rest(&mut self) -> &'a [Value] {
        &self.values[std::mem::replace(&mut self.taken, self.values.len())..]
    }

    pub fn text(&mut self) -> Result<Rc<str>, String> {
        self.any()?.text()
    }

    pub fn number(&mut self) -> Result<f64, String> {
        self.any()?.number()
    }

    pub fn integer(&mut self) -> Result<i64, String> {
        self.any()?.integer()
    }

    pub fn count(&mut self) -> Result<usize, String> {
        self.integer()?.try_into().map_err(|_| format!("argument {} cannot be negative", self.taken))
    }

    pub fn list(&mut self) -> Result<&'a [Value], String> {
        self.any()?.list()
    }

    pub fn map(&mut self) -> Result<&'a BTreeMap<String, Value>, String> {
        self.any()?.map()
    }

    /// Compiles a pattern, and pays for running it over `subject`.
    pub fn pattern(&mut self, pattern: &str, subject: &str) -> Result<Regex, String> {
        self.budget.spend(PATTERN_BYTES / 8)?;
        self.budget.spend_each(pattern.len(), subject.len() + Budget::STEP)?;
        RegexBuilder::new(pattern).size_limit(PATTERN_BYTES).build().map_err(|error| {
            let error = error.to_string();
            format!(
                "the pattern is malformed: {}",
                error.lines().last().unwrap_or_default().trim_start_matches("error: ")
            )
        })
    }

    pub fn finish(&self) -> Result<(), String> {
        match self.values.len() - self.taken {
            0 => Ok(()),
            _ => Err(format!("it takes {} arguments here, not {}", self.taken, self.values.len())),
        }
    }
}
