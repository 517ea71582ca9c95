//! Functions on strings.

use regex::{Captures, Regex};

use super::{Call, format};
use crate::value::{Budget, Value};

pub(super) fn call(name: &str, call: &mut Call) -> Result<Option<Value>, String> {
    Ok(Some(match name {
        "lower" => call.text()?.to_lowercase().into(),
        "upper" => call.text()?.to_uppercase().into(),
        "title" => title(&call.text()?).into(),
        "chomp" => call.text()?.trim_end_matches(['\r', '\n']).into(),
        "trimspace" => call.text()?.trim().into(),
        "strlen" => call.text()?.chars().count().into(),
        "strrev" => call.text()?.chars().rev().collect::<String>().into(),
        "trim" => {
            let (text, letters) = (call.text()?, call.text()?);
            let letters: std::collections::BTreeSet<_> = letters.chars().collect();
            text.trim_matches(|letter| letters.contains(&letter)).into()
        }
        "trimprefix" => {
            let text = call.text()?;
            text.strip_prefix(&*call.text()?).unwrap_or(&text).into()
        }
        "trimsuffix" => {
            let text = call.text()?;
            text.strip_suffix(&*call.text()?).unwrap_or(&text).into()
        }
        "startswith" => call.text()?.starts_with(&*call.text()?).into(),
        "endswith" => call.text()?.ends_with(&*call.text()?).into(),
        "strcontains" => call.text()?.contains(&*call.text()?).into(),
        "substr" => {
            let (text, offset, length) = (call.text()?, call.integer()?, call.integer()?);
            let start = if offset < 0 { (text.chars().count() as i64 + offset).max(0) } else { offset };
            text.chars().skip(start as usize).take(length.try_into().unwrap_or(usize::MAX)).collect::<String>().into()
        }
        "indent" => {
            let (spaces, text) = (call.count()?, call.text()?);
            call.budget.spend_each(text.matches('\n').count() + 1, spaces)?;
            text.replace('\n', &format!("\n{}", " ".repeat(spaces))).into()
        }
        "split" => {
            let (separator, text) = (call.text()?, call.text()?);
            call.budget.spend_each(text.matches(&*separator).count(), Budget::STEP)?;
            text.split(&*separator).filter(|part| !(separator.is_empty() && part.is_empty())).map(Value::from).collect()
        }
        "join" => {
            let separator = call.text()?;
            let lists: Vec<_> = call.rest().iter().map(Value::list).collect::<Result<_, _>>()?;
            let parts: Vec<_> = lists.into_iter().flatten().map(Value::text).collect::<Result<_, _>>()?;
            call.budget.spend_each(parts.len(), separator.len())?;
            parts.join(&separator).into()
        }
        "replace" => {
            let (text, old, new) = (call.text()?, call.text()?, call.text()?);
            call.budget.spend_each(text.matches(&*old).count(), new.len())?;
            text.replace(&*old, &new).into()
        }
        "regex_replace" => regex_replace(call)?,
        "regex" | "regexall" => regex(call, name == "regexall")?,
        "format" => format(&call.text()?, call.rest(), call.budget)?.into(),
        "formatlist" => format_list(call)?,
        _ => return Ok(None),
    }))
}

fn title(text: &str) -> String {
    let (mut titled, mut in_word) = (String::new(), false);
    for letter in text.chars() {
        if in_word {
            titled.push(letter)
        } else {
            titled.extend(letter.to_uppercase())
        }
        in_word = letter.is_alphanumeric() || letter == '_';
    }
    titled
}

/// Each search may read to the end of the text, so each is paid for.
fn matches<'t>(pattern: &Regex, text: &'t str, budget: &mut Budget) -> Result<Vec<Captures<'t>>, String> {
    let cost = text.len() / 16 + pattern.captures_len() * Budget::STEP;
    pattern.captures_iter(text).map(|found| budget.spend(cost).map(|()| found)).collect()
}

fn regex_replace(call: &mut Call) -> Result<Value, String> {
    let (text, pattern, replacement) = (call.text()?, call.text()?, call.text()?);
    let pattern = call.pattern(&pattern, &text)?;
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in matches(&pattern, &text, call.budget)? {
        let whole = found.get_match();
        call.budget.spend_each(replacement.len(), whole.len() + 1)?;
        replaced += &text[copied..whole.start()];
        found.expand(&replacement, &mut replaced);
        copied = whole.end();
    }
    Ok((replaced + &text[copied..]).into())
}

fn regex(call: &mut Call, all: bool) -> Result<Value, String> {
    let (pattern, text) = (call.text()?, call.text()?);
    let pattern = call.pattern(&pattern, &text)?;
    let group = |found: Option<regex::Match>| found.map_or(Value::Null, |found| found.as_str().into());
    let value = |found: &Captures| match pattern.capture_names().flatten().next() {
        Some(_) => pattern.capture_names().flatten().map(|name| (name.to_owned(), group(found.name(name)))).collect(),
        None if found.len() > 1 => found.iter().skip(1).map(group).collect(),
        None => group(found.get(0)),
    };
    if all {
        return Ok(matches(&pattern, &text, call.budget)?.iter().map(value).collect());
    }
    pattern.captures(&text).as_ref().map(value).ok_or_else(|| "the pattern does not match".to_owned())
}

fn format_list(call: &mut Call) -> Result<Value, String> {
    let (layout, values) = (call.text()?, call.rest());
    let mut lengths = values.iter().filter_map(|value| value.list().ok()).map(<[Value]>::len);
    let length = lengths.next().unwrap_or(1);
    if lengths.any(|other| other != length) {
        return Err("the lists differ in length".to_owned());
    }
    call.budget.spend_each(length, layout.len() + values.len() * Budget::STEP)?;
    let line = |index: usize| {
        let pick = |value: &Value| match value {
            Value::List(items) | Value::Set(items) => items[index].clone(),
            _ => value.clone(),
        };
        format(&layout, &values.iter().map(pick).collect::<Vec<_>>(), call.budget).map(Value::from)
    };
    (0..length).map(line).collect()
}
