//! Functions on numbers and addresses.

use std::net::Ipv4Addr;

use super::Call;
use crate::value::{Budget, Value};

pub(super) fn call(name: &str, call: &mut Call) -> Result<Option<Value>, String> {
    let number = match name {
        "abs" => call.number()?.abs(),
        "ceil" => call.number()?.ceil(),
        "floor" => call.number()?.floor(),
        "log" => call.number()?.log(call.number()?),
        "pow" => call.number()?.powf(call.number()?),
        "signum" => call.number().map(|number| if number == 0.0 { 0.0 } else { number.signum() })?,
        "tonumber" => call.number()?,
        "max" => numbers(call.rest())?.into_iter().reduce(f64::max).ok_or("it needs a number")?,
        "min" => numbers(call.rest())?.into_iter().reduce(f64::min).ok_or("it needs a number")?,
        "sum" => numbers(call.list()?)?.into_iter().sum(),
        "parseint" => {
            let (digits, base) = (call.text()?, call.count()?);
            let parsed = (2..=36).contains(&base).then(|| i64::from_str_radix(&digits, base as u32).ok()).flatten();
            parsed.ok_or_else(|| format!("\"{digits:.40}\" is not a number in base {base}"))? as f64
        }
        "range" => return range(call).map(Some),
        "cidrhost" | "cidrnetmask" | "cidrsubnet" => return address(name, call).map(|text| Some(text.into())),
        _ => return Ok(None),
    };
    Value::finite(number).map(Some)
}

fn numbers(values: &[Value]) -> Result<Vec<f64>, String> {
    values.iter().map(Value::number).collect()
}

fn range(call: &mut Call) -> Result<Value, String> {
    let direction = |start: f64, end: f64| if end < start { -1.0 } else { 1.0 };
    let (start, end, step) = match numbers(call.rest())?[..] {
        [end] => (0.0, end, direction(0.0, end)),
        [start, end] => (start, end, direction(start, end)),
        [start, end, step] if step != 0.0 => (start, end, step),
        _ => return Err("it takes an end, or a start, an end and a step that is not 0".to_owned()),
    };
    let count = ((end - start) / step).ceil() as usize;
    call.budget.spend_each(count, Budget::STEP)?;
    (0..count).map(|index| Value::finite(start + step * index as f64)).collect()
}

fn address(name: &str, call: &mut Call) -> Result<String, String> {
    let prefix = call.text()?;
    let parsed = prefix.split_once('/').and_then(|(base, bits)| Some((base.parse().ok()?, bits.parse().ok()?)));
    let (base, bits): (Ipv4Addr, usize) =
        parsed.filter(|(_, bits)| *bits <= 32).ok_or_else(|| format!("\"{prefix:.60}\" is not an IPv4 prefix"))?;
    let size = 1i64 << (32 - bits);
    let first = i64::from(base.to_bits()) / size * size;
    let at = |offset: i64| Ipv4Addr::from_bits((first + offset) as u32);
    match name {
        "cidrnetmask" => Ok(Ipv4Addr::from_bits(-size as u32).to_string()),
        "cidrhost" => match call.integer()? {
            host if (-size..size).contains(&host) => Ok(at(host.rem_euclid(size)).to_string()),
            host => Err(format!("{prefix} has no host {host}")),
        },
        _ => match (call.count()?, call.integer()?) {
            (more, index) if bits + more <= 32 && (0..1 << more).contains(&index) => {
                Ok(format!("{}/{}", at(index * (size >> more)), bits + more))
            }
            (_, index) => Err(format!("{prefix} has no such subnet {index}")),
        },
    }
}
