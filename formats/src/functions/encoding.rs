//! Functions that encode, decode and hash.

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::Digest;

use super::Call;
use crate::{
    json::Json,
    value::{Budget, Value},
};

pub(super) fn call(name: &str, call: &mut Call) -> Result<Option<Value>, String> {
    Ok(Some(match name {
        "tostring" => Value::Text(call.text()?),
        "tobool" => call.any()?.boolean()?.into(),
        "base64encode" => BASE64_STANDARD.encode(call.text()?.as_bytes()).into(),
        "base64decode" => {
            let packed: String = call.text()?.split(['\r', '\n']).collect();
            let bytes = BASE64_STANDARD.decode(packed).map_err(|_| "the text is not base64")?;
            String::from_utf8(bytes).map_err(|_| "the result is not UTF-8")?.into()
        }
        "jsonencode" => go_json(&call.any()?.to_json()).into(),
        "jsondecode" => {
            let text = call.text()?;
            call.budget.spend_each(text.len(), 8)?;
            Json::parse(&text).map_err(|fault| fault.message)?.value()
        }
        "yamlencode" => {
            let mut text = String::new();
            yaml(call.any()?, 0, &mut text, call.budget)?;
            text.into()
        }
        "urlencode" => call.text()?.bytes().map(query_escape).collect::<String>().into(),
        "md5" => hex::encode(md5::Md5::digest(call.text()?.as_bytes())).into(),
        "sha1" => hex::encode(sha1::Sha1::digest(call.text()?.as_bytes())).into(),
        "sha256" => hex::encode(sha2::Sha256::digest(call.text()?.as_bytes())).into(),
        "sha512" => hex::encode(sha2::Sha512::digest(call.text()?.as_bytes())).into(),
        "uuidv4" => {
            let mut bytes = [0; 16];
            getrandom::fill(&mut bytes).map_err(|error| error.to_string())?;
            uuid(&mut bytes, 4).into()
        }
        "uuidv5" => {
            let named = [uuid_namespace(&call.text()?)?, call.text()?.as_bytes().to_vec()].concat();
            uuid(&mut sha1::Sha1::digest(named), 5).into()
        }
        _ => return Ok(None),
    }))
}

/// Go escapes what HTML would read. These characters can stand only inside strings.
pub(crate) fn go_json(json: &str) -> String {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

fn query_escape(byte: u8) -> String {
    match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    }
}

/// Writes in block style, beginning where the cursor is. Scalars are written as JSON, which is YAML too.
fn yaml(value: &Value, indent: usize, text: &mut String, budget: &mut Budget) -> Result<(), String> {
    let is_filled = |value: &Value| match value {
        Value::List(items) | Value::Set(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
        _ => false,
    };
    if !is_filled(value) {
        *text += &(value.to_json() + "\n");
        return Ok(());
    }
    for (index, (key, item)) in value.entries()?.iter().enumerate() {
        budget.spend(2 * indent)?;
        *text += &" ".repeat(if index == 0 { 0 } else { indent });
        let inner =
            if matches!((value, item), (Value::Map(_), Value::List(_) | Value::Set(_))) { indent } else { indent + 2 };
        *text += &match value {
            Value::Map(_) if is_filled(item) => format!("{}:\n{}", key.to_json(), " ".repeat(inner)),
            Value::Map(_) => format!("{}: ", key.to_json()),
            _ => "- ".to_owned(),
        };
        yaml(item, inner, text, budget)?;
    }
    Ok(())
}

fn uuid(bytes: &mut [u8], version: u8) -> String {
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | version << 4, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
}

fn uuid_namespace(name: &str) -> Result<Vec<u8>, &'static str> {
    let known = [("dns", 0), ("url", 1), ("oid", 2), ("x500", 4)].into_iter().find(|(known, _)| *known == name);
    let digits = known.map_or(name.replace('-', ""), |(_, digit)| format!("6ba7b81{digit}9dad11d180b400c04fd430c8"));
    hex::decode(digits).ok().filter(|bytes| bytes.len() == 16).ok_or("a namespace is dns, url, oid, x500 or a UUID")
}
