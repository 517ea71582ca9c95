//! `berth token`.

use berth_domain::{Role, Span};
use berth_projections::rows::TokenRow;
use serde_json::{Value, json};

use crate::{
    client::Client,
    context::Context,
    error::Result,
    output::{self, Table, Tone, time},
    suggest,
};

/// Create, list or revoke the tokens that clients and agents show
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth token create ci --role lease --ttl 30d
  berth token create --role agent --node worker-2
  berth token revoke ci")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print its secret, which cannot be shown again
    Create(Create),
    /// List the tokens, without their secrets
    List,
    /// End a token at once
    #[command(visible_alias = "delete")]
    Revoke {
        /// Its name or id
        token: String,
    },
}

#[derive(clap::Args)]
struct Create {
    /// What the log calls whoever uses it [default: from its role and id]
    name: Option<String>,

    #[arg(long = "name", hide = true, conflicts_with = "name")]
    name_flag: Option<String>,

    /// read, lease, operate or admin, each of which includes those before it; or agent
    #[arg(long)]
    role: Role,

    /// The only node that an agent's token speaks for
    #[arg(long, value_name = "NAME", required_if_eq("role", "agent"))]
    node: Option<String>,

    /// How long it works [default: for ever]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    match args.action.unwrap_or(Action::List) {
        Action::Create(Create { name, name_flag, role, node, ttl }) => {
            let body = json!({"name": name.or(name_flag), "role": role, "node": node, "ttl": ttl});
            let token: Value = client.command("CreateToken", &body)?.result;
            if !context.json {
                note!("created the token {} with the role {role}", token["name"].as_str().unwrap_or_default());
            }
            context.answer(&token, token["secret"].as_str().unwrap_or_default());
        }
        Action::List => list(&client, context)?,
        Action::Revoke { token } => {
            let revoked = client.command::<Value>("RevokeToken", &json!({"token": token}));
            let revoked = revoked.map_err(suggest::among(&client, &["tokens"], &token))?;
            context.answer(&revoked.result, format!("{token}: revoked"));
        }
    }
    Ok(())
}

fn list(client: &Client, context: &Context) -> Result {
    let mut tokens: Vec<TokenRow> = client.list("tokens", &[])?;
    tokens.sort_by_key(|token| token.created_at);
    if context.json {
        output::json(&json!({"tokens": tokens}));
        return Ok(());
    }
    let (mut table, now) = (Table::new(&["NAME", "ROLE", "NODE", "CREATED", "EXPIRES", "ID"]), time::now());
    for TokenRow { id, name, role, node, created_at, expires_at } in tokens {
        let expires = match expires_at {
            Some(time) if time <= now => Tone::Warning.paint("expired"),
            Some(time) => time::relative(time, now),
            None => "never".to_owned(),
        };
        let (node, created) = (node.unwrap_or_default().to_string(), time::relative(created_at, now));
        table.row(&[name.to_string(), role.to_string(), node, created, expires, id.to_string()]);
    }
    table.print();
    Ok(())
}
