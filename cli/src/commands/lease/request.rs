//! The flags that say what is asked for, and by whom.

use std::env;

use berth_domain::{
    Name, Span,
    lease::{Acquire, PoolStatus},
    spec::{LeaseAsk, Patience, Variables},
};
use serde_json::json;

use crate::{
    client::{Client, Object},
    error::{Error, OrFail, Result},
    files::parse_pair,
};

#[derive(clap::Args)]
pub(super) struct RequestArgs {
    /// Of several pools, it gets all or none
    #[arg(required = true, value_name = "POOL")]
    pools: Vec<String>,

    /// What the resource is made for, such as a repository
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,

    /// Take only a resource with this label. Of several pools, it applies to those that have labels
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_pair)]
    labels: Vec<(String, String)>,

    /// How many resources of each pool
    #[arg(long, default_value_t = 1, value_name = "N")]
    count: u32,

    /// Tell the `prepare` hook, as BERTH_PARAM_NAME. It stays in the log
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parse_pair)]
    params: Vec<(String, String)>,

    /// The higher goes first
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,

    /// The name that others see and can wait for [default: $BERTH_HOLDER, or a new one]
    #[arg(long)]
    holder: Option<String>,

    /// How long to queue behind others: never, forever or a length of time [default: the pool's]
    #[arg(long, value_name = "never|DURATION")]
    wait: Option<Patience>,

    /// How long the lease outlives its last renewal [default: 30s]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
}

impl RequestArgs {
    /// `doing` begins the holder's name, if it needs a new one.
    pub(super) fn body(&self, client: &Client, doing: &str) -> Result<Acquire> {
        let holder = Holder::choose(self.holder.as_deref(), doing)?;
        let (labels, params) = (unique(&self.labels, "--label")?, unique(&self.params, "--param")?);
        let labelled =
            if labels.is_empty() || self.pools.len() == 1 { Vec::new() } else { self.labelled_pools(client)? };
        let ask = |pool: &String| LeaseAsk {
            pool: pool.as_str().into(),
            key: self.key.as_deref().unwrap_or_default().into(),
            labels: if labelled.is_empty() || labelled.contains(&pool) { labels.clone() } else { Variables::new() },
            count: self.count,
            params: params.clone(),
        };
        Ok(Acquire {
            requests: self.pools.iter().map(ask).collect(),
            holder: Some(holder.name),
            nested: holder.is_nested,
            under: env::var("BERTH_LEASE").ok().and_then(|id| id.parse().ok()).filter(|_| holder.is_nested),
            ttl: self.ttl,
            wait: self.wait,
            priority: self.priority,
            ..Acquire::default()
        })
    }

    fn labelled_pools(&self, client: &Client) -> Result<Vec<&String>> {
        let mut labelled = Vec::new();
        for name in &self.pools {
            let query = "query($name: String!) { found: pool(name: $name) { json } }";
            let pool: Option<Object<PoolStatus>> = client.find(query, json!({ "name": name }))?;
            let has_labels = |Object { json: PoolStatus { spec, .. } }| {
                !spec.labels.is_empty() || spec.resources.iter().any(|resource| !resource.labels.is_empty())
            };
            labelled.extend(pool.is_some_and(has_labels).then_some(name));
        }
        Ok(labelled)
    }
}

pub(crate) struct Holder {
    pub(crate) name: Name,
    /// This process runs under one of its leases.
    pub(crate) is_nested: bool,
}

impl Holder {
    pub(crate) fn choose(given: Option<&str>, doing: &str) -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let inherited = variable("BERTH_HOLDER");
        let Some(name) = given.or(inherited.as_deref()) else {
            let (system, number) = (rustix::system::uname(), getrandom::u32().or_cannot("name the holder")?);
            let name = format!("{doing:.64}@{}-{number:08x}", system.nodename().to_string_lossy());
            return Ok(Self { name: name.replace(char::is_control, "_").into(), is_nested: false });
        };
        Ok(Self {
            name: name.into(),
            is_nested: Some(name) == inherited.as_deref() && variable("BERTH_LEASE").is_some(),
        })
    }
}

fn unique(pairs: &[(String, String)], flag: &str) -> Result<Variables> {
    let mut all = Variables::new();
    for (name, value) in pairs {
        if let Some(other) = all.insert(name.clone(), value.clone()).filter(|other| other != value) {
            return Err(Error::usage(format!("{flag} {name} is given as both {other:?} and {value:?}")));
        }
    }
    Ok(all)
}
