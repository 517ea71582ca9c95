//! Go's `printf`.

use std::{iter::Peekable, str::Chars};

use crate::value::{Budget, Value};

const WIDEST: usize = 10_000;

pub(crate) fn format(layout: &str, values: &[Value], budget: &mut Budget) -> Result<String, String> {
    let (mut text, mut letters, mut next) = (String::new(), layout.chars().peekable(), 0);
    while let Some(letter) = letters.next() {
        if letter != '%' || letters.next_if_eq(&'%').is_some() {
            text.push(letter);
            continue;
        }
        let flags: String = std::iter::from_fn(|| letters.next_if(|flag| "-+0# ".contains(*flag))).collect();
        let width = digits(&mut letters)?;
        let precision = letters.next_if_eq(&'.').map(|_| digits(&mut letters)).transpose()?;
        if letters.next_if_eq(&'[').is_some() {
            next = digits(&mut letters)?.checked_sub(1).ok_or("arguments are numbered from 1")?;
            letters.next_if_eq(&']').ok_or("a ] is missing")?;
        }
        let verb = letters.next().ok_or("the format ends in the middle of a %")?;
        let value = values.get(next).ok_or_else(|| format!("there is no value for %{verb}"))?;
        next += 1;
        let piece = pad(&convert(verb, value, precision, &flags)?, width, &flags);
        budget.spend(piece.len() + Budget::STEP)?;
        text += &piece;
    }
    Ok(text)
}

fn digits(letters: &mut Peekable<Chars>) -> Result<usize, String> {
    let mut number = 0;
    while let Some(digit) = letters.next_if(char::is_ascii_digit) {
        number = number * 10 + (digit as usize - '0' as usize);
        if number > WIDEST {
            return Err(format!("a width is above the limit of {WIDEST}"));
        }
    }
    Ok(number)
}

fn convert(verb: char, value: &Value, precision: Option<usize>, flags: &str) -> Result<String, String> {
    let plus = if flags.contains('+') && value.number().is_ok_and(|number| number >= 0.0) { "+" } else { "" };
    let whole = |write: fn(u64) -> String| {
        let number = value.integer()?;
        Ok(format!("{}{}", if number < 0 { "-" } else { plus }, write(number.unsigned_abs())))
    };
    match (verb, value) {
        ('v', _) if flags.contains('#') => Ok(value.to_json()),
        ('v', _) => Ok(value.text().map_or_else(|_| value.to_json(), |text| text.to_string())),
        ('s', _) => Ok(value.text()?.chars().take(precision.unwrap_or(usize::MAX)).collect()),
        ('q', _) => Ok(Value::Text(value.text()?).to_json()),
        ('t', _) => Ok(value.boolean()?.to_string()),
        ('x', Value::Text(text)) => Ok(hex::encode(text.as_bytes())),
        ('d', _) => whole(|number| number.to_string()),
        ('b', _) => whole(|number| format!("{number:b}")),
        ('o', _) => whole(|number| format!("{number:o}")),
        ('x', _) => whole(|number| format!("{number:x}")),
        ('X', _) => whole(|number| format!("{number:X}")),
        ('f' | 'F', _) => Ok(format!("{plus}{:.*}", precision.unwrap_or(6), value.number()?)),
        ('g', _) => Ok(format!("{plus}{}", value.number()?)),
        _ => Err(format!("%{verb} is not supported")),
    }
}

fn pad(piece: &str, width: usize, flags: &str) -> String {
    if flags.contains('-') {
        format!("{piece:<width$}")
    } else if flags.contains('0') {
        let (sign, digits) = piece.split_at(usize::from(piece.starts_with(['-', '+'])));
        format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
    } else {
        format!("{piece:>width$}")
    }
}
