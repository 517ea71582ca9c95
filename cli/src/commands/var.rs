//! `berth var`.

use std::{
    fs::File,
    io::{self, Read},
};

use berth_domain::{limits::VARIABLE_BYTES, spec::Variables};
use berth_projections::rows::VariableRow;
use serde_json::{Value, json};

use crate::{
    client::{Client, path_segment},
    context::Context,
    error::{Error, Result},
    output::{self, Stream, Table, time},
    suggest,
};

/// Keep secrets for templates, sealed with a key that is not in the log
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth var put nomad/jobs/web user=web password=- < password.txt
  berth var put certs/web key=@web.key
  berth var get nomad/jobs/web --item password")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set all the items of a variable
    #[command(visible_alias = "set")]
    Put {
        /// The path that templates give to nomadVar
        name: String,
        /// A value @FILE is that file's text, - is standard input, and @@ at the start stands for @
        #[arg(required = true, value_name = "KEY=VALUE")]
        items: Vec<String>,
        /// Refuse unless the variable is at this version; 0 says that it must be new
        #[arg(long, value_name = "VERSION")]
        check_version: Option<u64>,
    },
    /// Print a variable's items
    Get {
        /// The path that templates give to nomadVar
        name: String,
        /// Print only this item's value
        #[arg(long, value_name = "KEY")]
        item: Option<String>,
    },
    /// List variables and their keys, without the values
    List {
        /// Only those whose names begin like this
        prefix: Option<String>,
    },
    /// Delete a variable. The log keeps it, sealed
    #[command(visible_alias = "purge", alias = "rm")]
    Delete {
        /// The path that templates give to nomadVar
        name: String,
    },
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    match args.action.unwrap_or(Action::List { prefix: None }) {
        Action::Put { name, items, check_version } => {
            let body = json!({"name": name, "items": read_items(&items)?, "check_version": check_version});
            let result: Value = client.command("PutVariable", &body)?.result;
            context.answer(&result, format!("{name}: version {}", result["version"]));
        }
        Action::Get { name, item } => get(&client, context, &name, item.as_deref())?,
        Action::List { prefix } => list(&client, context, prefix)?,
        Action::Delete { name } => {
            let deleted = client.command::<Value>("DeleteVariable", &json!({"name": name}));
            let deleted = deleted.map_err(suggest::among(&client, &["variables"], &name))?;
            context.answer(&deleted.result, format!("{name}: deleted"));
        }
    }
    Ok(())
}

/// No error quotes a word, which may be a secret.
fn read_items(words: &[String]) -> Result<Variables> {
    let (mut items, mut has_read_input) = (Variables::new(), false);
    for (number, word) in (1..).zip(words) {
        let (key, value) =
            word.split_once('=').ok_or_else(|| Error::usage(format!("write item {number} as KEY=VALUE")))?;
        let value = match value.strip_prefix('@') {
            Some(literal) if literal.starts_with('@') => Ok(literal.to_owned()),
            Some(file) => File::open(file).and_then(read_value),
            None if value != "-" => Ok(value.to_owned()),
            None if std::mem::replace(&mut has_read_input, true) => Err(io::Error::other("only one item can be -")),
            // As a shell's $(…) does, since `echo` adds a line break that nobody means.
            None => read_value(io::stdin()).map(|text| text.trim_end_matches(['\r', '\n']).to_owned()),
        };
        let value = value.map_err(|cause| Error::usage(format!("cannot read the value of {key}: {cause}")))?;
        if items.insert(key.to_owned(), value).is_some() {
            return Err(Error::usage(format!("the item {key} is given twice")));
        }
    }
    Ok(items)
}

fn read_value(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(VARIABLE_BYTES as u64 + 1).read_to_end(&mut bytes)? > VARIABLE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} KiB", VARIABLE_BYTES >> 10)));
    }
    let text = str::from_utf8(&bytes).map_err(|_| io::Error::other("it is not UTF-8; encode it, as with base64"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn get(client: &Client, context: &Context, name: &str, item: Option<&str>) -> Result {
    let found = client.get(&format!("/v1/variables/{}", path_segment(name)));
    let variable: Value = found.map_err(suggest::among(client, &["variables"], name))?;
    let items = variable["items"].as_object().cloned().unwrap_or_default();
    match item.map(|key| (key, items.get(key).and_then(Value::as_str))) {
        Some((key, None)) => {
            let keys: Vec<_> = items.keys().map(String::as_str).collect();
            return Err(Error::failed("not_found", format!("{name} has no item {key}, only {}", keys.join(", "))));
        }
        Some((key, Some(value))) if context.json => output::json(&json!({"name": name, "key": key, "value": value})),
        Some((_, Some(value))) => {
            let end = if value.ends_with('\n') { "" } else { "\n" };
            output::or_exit(Stream::Stdout.write(format!("{value}{end}").as_bytes()));
        }
        None if context.json => output::json(&variable),
        None => items.iter().for_each(|(key, value)| say!("{key}={}", value.as_str().unwrap_or_default())),
    }
    Ok(())
}

fn list(client: &Client, context: &Context, prefix: Option<String>) -> Result {
    let variables: Vec<VariableRow> = client.list("variables", &[("prefix", json!(prefix))])?;
    if context.json {
        output::json(&json!({"variables": variables}));
        return Ok(());
    }
    let mut table = Table::new(&["NAME", "VERSION", "UPDATED", "KEYS"]);
    for VariableRow { name, keys, version, updated_at } in variables {
        table.row(&[name.to_string(), version.to_string(), time::relative(updated_at, time::now()), keys.join(", ")]);
    }
    table.print();
    Ok(())
}
