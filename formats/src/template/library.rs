//! The functions that a template can name.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE};

use super::{
    data::{compare, display, element, is_equal, is_true, merge},
    lookups::Lookups,
};
use crate::{
    functions::{self, Call, format, go_json},
    value::{Budget, Value},
};

pub(super) type Outcome = Result<Value, String>;

pub(super) enum Function {
    Pure(fn(&mut Call) -> Outcome),
    Reading(fn(&mut Lookups, &mut Call) -> Outcome),
    /// One of HCL's, and which argument goes in each of its places.
    Borrowed(&'static str, &'static [usize]),
    /// Runs a template that `define` has named.
    Execute,
}

const OF_CONSUL: [&str; 9] =
    ["key", "keyExists", "keyOrDefault", "ls", "safeLs", "tree", "safeTree", "caLeaf", "caRoots"];
const OF_VAULT: [&str; 3] = ["secret", "secrets", "pkiCert"];

/// Whether only Consul's keys or Vault could answer it.
pub(super) fn needs_another_store(name: &str) -> bool {
    OF_CONSUL.contains(&name) || OF_VAULT.contains(&name)
}

pub(super) fn find(name: &str) -> Result<Function, String> {
    let found = built_in(name).or_else(|| reading(name)).or_else(|| borrowed(name)).or_else(|| helper(name));
    found.ok_or_else(|| {
        let advice =
            if needs_another_store(name) { ": keep values with berth var, and read them with nomadVar" } else { "" };
        format!("the function {name:.60} is not supported in a template{advice}")
    })
}

fn built_in(name: &str) -> Option<Function> {
    Some(Function::Pure(match name {
        // An earlier argument that decides has ended the call before it began.
        "and" | "or" => |call| call.rest().last().cloned().ok_or_else(|| "it needs an argument".to_owned()),
        "not" => |call| Ok((!is_true(call.any()?)).into()),
        "eq" => |call| {
            let first = call.any()?;
            call.rest().iter().try_fold(false, |any, other| Ok(any || is_equal(first, other)?)).map(Value::from)
        },
        "ne" => |call| Ok((!is_equal(call.any()?, call.any()?)?).into()),
        "lt" => |call| Ok(compare(call.any()?, call.any()?)?.is_lt().into()),
        "le" => |call| Ok(compare(call.any()?, call.any()?)?.is_le().into()),
        "gt" => |call| Ok(compare(call.any()?, call.any()?)?.is_gt().into()),
        "ge" => |call| Ok(compare(call.any()?, call.any()?)?.is_ge().into()),
        "len" => |call| match call.any()? {
            Value::Text(text) => Ok(text.len().into()),
            other => Ok(other.entries()?.len().into()),
        },
        "index" => |call| {
            let whole = call.any()?.clone();
            call.rest().iter().try_fold(whole, |part, key| element(&part, key))
        },
        "executeTemplate" => return Some(Function::Execute),
        "slice" => slice,
        "print" => print,
        "println" => |call| Ok((call.rest().iter().map(display).collect::<Vec<_>>().join(" ") + "\n").into()),
        "printf" => |call| {
            let flat = |value: &Value| if value.text().is_ok() { value.clone() } else { display(value).into() };
            format(&call.text()?, &call.rest().iter().map(flat).collect::<Vec<_>>(), call.budget).map(Value::from)
        },
        "html" => |call| {
            let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;")];
            Ok(entities
                .iter()
                .fold(display(&print(call)?), |text, (letter, entity)| text.replace(letter, entity))
                .into())
        },
        "urlquery" => |call| functions::call("urlencode", &[print(call)?], call.budget, None),
        _ => return None,
    }))
}

fn reading(name: &str) -> Option<Function> {
    Some(Function::Reading(match name {
        "env" => |lookups, call| Ok(lookups.env(call)?.unwrap_or_else(|| "".into())),
        "envOrDefault" => |lookups, call| Ok(lookups.env(call)?.unwrap_or(call.any()?.clone())),
        "mustEnv" => |lookups, call| lookups.env(call)?.filter(is_true).ok_or_else(|| "it is not set".to_owned()),
        "file" => |lookups, call| lookups.file(call),
        "service" => |lookups, call| lookups.service(call),
        "nomadService" => |lookups, call| lookups.nomad_service(call),
        "services" | "nomadServices" => |lookups, call| lookups.services(call),
        "nomadVar" => |lookups, call| lookups.variable(call, true),
        "nomadVarExists" => |lookups, call| Ok((lookups.variable(call, false)? != Value::Null).into()),
        "timestamp" => |lookups, call| lookups.timestamp(call),
        _ => return None,
    }))
}

fn borrowed(name: &str) -> Option<Function> {
    let (original, order): (_, &[usize]) = match name {
        "toLower" | "sprig_lower" => ("lower", &[0]),
        "toUpper" | "sprig_upper" => ("upper", &[0]),
        "toTitle" | "sprig_title" => ("title", &[0]),
        "trimSpace" | "sprig_trim" => ("trimspace", &[0]),
        "trim" | "sprig_trimAll" => ("trim", &[1, 0]),
        "trimPrefix" | "sprig_trimPrefix" => ("trimprefix", &[1, 0]),
        "trimSuffix" | "sprig_trimSuffix" => ("trimsuffix", &[1, 0]),
        "sprig_hasPrefix" => ("startswith", &[1, 0]),
        "sprig_hasSuffix" => ("endswith", &[1, 0]),
        "sprig_contains" => ("strcontains", &[1, 0]),
        "replaceAll" | "sprig_replace" => ("replace", &[2, 0, 1]),
        "regexReplaceAll" => ("regex_replace", &[2, 0, 1]),
        "join" | "sprig_join" => ("join", &[0, 1]),
        "sprig_splitList" => ("split", &[0, 1]),
        "base64Encode" | "sprig_b64enc" => ("base64encode", &[0]),
        "base64Decode" | "sprig_b64dec" => ("base64decode", &[0]),
        "md5sum" => ("md5", &[0]),
        "sha256Hex" | "sprig_sha256sum" => ("sha256", &[0]),
        "toJSON" | "sprig_toJson" => ("jsonencode", &[0]),
        "sprig_toString" => ("tostring", &[0]),
        "minimum" => ("min", &[0, 1]),
        "maximum" => ("max", &[0, 1]),
        _ => return None,
    };
    Some(Function::Borrowed(original, order))
}

pub(super) fn borrow(original: &str, order: &[usize], call: &mut Call) -> Outcome {
    let given: Vec<_> = order.iter().map(|_| call.any()).collect::<Result<_, _>>()?;
    let values: Vec<_> = order.iter().map(|index| given[*index].clone()).collect();
    functions::call(original, &values, call.budget, None)
        .map_err(|message| message.strip_prefix(&format!("{original}: ")).unwrap_or(&message).to_owned())
}

fn helper(name: &str) -> Option<Function> {
    Some(Function::Pure(match name {
        "add" | "sprig_add" => |call| arithmetic(call, |left, right| left + right),
        "subtract" => |call| arithmetic(call, |left, right| left - right),
        "sprig_sub" => |call| arithmetic(call, |left, right| right - left),
        "multiply" | "sprig_mul" => |call| arithmetic(call, |left, right| left * right),
        "modulo" => |call| arithmetic(call, |left, right| left % right),
        "divide" => |call| {
            arithmetic(call, |left, right| match left.fract() == 0.0 && right.fract() == 0.0 {
                true => (left / right).trunc(),
                false => left / right,
            })
        },
        "parseInt" | "parseUint" | "sprig_int" | "sprig_atoi" => {
            |call| parse(call, 0.into(), |text| Ok(Value::Number(text.integer()? as f64)))
        }
        "parseFloat" => |call| parse(call, 0.into(), |text| text.number().map(Value::Number)),
        "parseBool" => {
            |call| parse(call, false.into(), |text| Ok(Value::from(text.text()?.to_lowercase()).boolean()?.into()))
        }
        "parseJSON" => |call| match call.any()? {
            text if is_true(text) => functions::call("jsondecode", std::slice::from_ref(text), call.budget, None),
            _ => Ok(Value::Map(Default::default())),
        },
        "toUnescapedJSON" => |call| Ok(call.any()?.to_json().into()),
        "toJSONPretty" | "sprig_toPrettyJson" => |call| Ok(go_json(&pretty(call)?).into()),
        "toUnescapedJSONPretty" => |call| pretty(call).map(Value::from),
        "toYAML" => |call| Ok(borrow("yamlencode", &[0], call)?.text()?.trim_end().into()),
        "base64URLEncode" => |call| Ok(BASE64_URL_SAFE.encode(call.text()?.as_bytes()).into()),
        "base64URLDecode" => |call| {
            let standard = call.text()?.replace('-', "+").replace('_', "/");
            functions::call("base64decode", &[standard.into()], call.budget, None)
        },
        "split" => |call| match [call.any()?.clone(), call.text()?.trim().into()] {
            values if is_true(&values[1]) => functions::call("split", &values, call.budget, None),
            _ => Ok(Value::List([].into())),
        },
        "indent" => indent,
        "regexMatch" => |call| {
            let (pattern, text) = (call.text()?, call.text()?);
            Ok(call.pattern(&pattern, &text)?.is_match(&text).into())
        },
        "contains" => |call| holds(call.any()?, call.any()?).map(Value::from),
        "in" => |call| {
            let whole = call.any()?;
            holds(call.any()?, whole).map(Value::from)
        },
        "containsAll" => |call| Ok((!presence(call)?.contains(&false)).into()),
        "containsNotAll" => |call| Ok(presence(call)?.contains(&false).into()),
        "containsAny" => |call| Ok(presence(call)?.contains(&true).into()),
        "containsNone" => |call| Ok((!presence(call)?.contains(&true)).into()),
        "loop" => |call| match (call.integer()?, call.optional()) {
            (start, Some(end)) => count(start, end.integer()?, call.budget),
            (end, None) => count(0, end, call.budget),
        },
        "mergeMap" => |call| Ok(merge(call.any()?, call.any()?)),
        "mergeMapWithOverride" => |call| call.any().and_then(|weak| Ok(merge(call.any()?, weak))),
        "byTag" => by_tag,
        "sprig_list" => |call| Ok(call.rest().iter().cloned().collect()),
        "sprig_default" => |call| {
            let default = call.any()?;
            Ok(call.optional().filter(|value| is_true(value)).unwrap_or(default).clone())
        },
        "sprig_quote" => |call| Ok(Value::from(display(call.any()?)).to_json().into()),
        _ => return None,
    }))
}

/// Go puts a blank between two values of which neither is a string.
fn print(call: &mut Call) -> Outcome {
    let (mut text, mut after_other) = (String::new(), false);
    for value in call.rest() {
        let is_other = !matches!(value, Value::Text(_));
        text += if is_other && after_other { " " } else { "" };
        text += &display(value);
        after_other = is_other;
    }
    Ok(text.into())
}

fn slice(call: &mut Call) -> Outcome {
    let whole = call.any()?;
    let mut bound = |usual| call.optional().map_or(Ok(usual), |bound| bound.integer().map(|bound| bound as usize));
    let part = match whole {
        Value::Text(text) => text.get(bound(0)?..bound(text.len())?).map(Value::from),
        _ => whole.list()?.get(bound(0)?..bound(whole.list()?.len())?).map(|items| Value::List(items.into())),
    };
    part.ok_or_else(|| "the range is outside the value".to_owned())
}

/// The value that is piped in comes last, and is the left side.
fn arithmetic(call: &mut Call, compute: fn(f64, f64) -> f64) -> Outcome {
    let right = call.number()?;
    Value::finite(compute(call.number()?, right))
}

fn parse(call: &mut Call, if_empty: Value, read: fn(&Value) -> Outcome) -> Outcome {
    let text = call.any()?;
    if is_true(text) { read(text) } else { Ok(if_empty) }
}

fn pretty(call: &mut Call) -> Result<String, String> {
    serde_json::to_string_pretty(call.any()?).map_err(|error| error.to_string())
}

/// Every line that is not empty, the first one too.
fn indent(call: &mut Call) -> Outcome {
    let (spaces, text) = (call.count()?, call.text()?);
    call.budget.spend_each(text.lines().count(), spaces)?;
    let indented = |line: &str| " ".repeat(if line == "\n" { 0 } else { spaces }) + line;
    Ok(text.split_inclusive('\n').map(indented).collect::<String>().into())
}

fn holds(part: &Value, whole: &Value) -> Result<bool, String> {
    match whole {
        Value::Null => Ok(false),
        Value::Text(text) => Ok(text.contains(&*part.text()?)),
        _ => Ok(whole.list()?.contains(part)),
    }
}

fn presence(call: &mut Call) -> Result<Vec<bool>, String> {
    let (parts, whole) = (call.list()?, call.any()?);
    parts.iter().map(|part| call.budget.spend_on(whole).and_then(|()| holds(part, whole))).collect()
}

pub(super) fn count(start: i64, end: i64, budget: &mut Budget) -> Outcome {
    budget.spend_each((end - start).max(0) as usize, 4 * Budget::STEP)?;
    Ok((start..end).map(|number| Value::Number(number as f64)).collect())
}

fn by_tag(call: &mut Call) -> Outcome {
    let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for service in call.list()? {
        for tag in element(service, &"Tags".into())?.list()? {
            groups.entry(display(tag)).or_default().push(service.clone());
        }
    }
    Ok(groups.into_iter().map(|(tag, services)| (tag, Value::List(services.into()))).collect())
}
