//! From a request as it is given to terms that are checked and complete.

use std::collections::BTreeMap;

use super::{Acquire, DEFAULT_TTL, environment::shell_name, event::Terms, state::Pools};
use crate::{
    LeaseId, Name, Refusal, Span, Timestamp,
    spec::{LeaseAsk, Patience, Variables},
    wording::listed,
};

/// Resources in one lease.
const MOST_UNITS: u64 = 1000;
const MOST_ASKS: usize = 32;
const KEY_BYTES: usize = 1024;
/// Keys, labels and parameters of one request, together.
const TEXT_BYTES: usize = 16 << 10;
const SHORTEST_TTL: Span = Span(100);

impl Pools {
    pub(super) fn terms(&self, acquire: Acquire, id: LeaseId, owner: &Name, at: Timestamp) -> Result<Terms, Refusal> {
        let Acquire { pool, key, labels, count, params, requests, holder, ttl, wait, priority, retry, nested, under } =
            acquire;
        let is_single = pool.is_some() || key.is_some() || labels.is_some() || count.is_some() || params.is_some();
        let asks = match pool {
            _ if is_single && !requests.is_empty() => {
                return Err(invalid("give either `requests`, or `pool` with its key, labels, count and params"));
            }
            Some(pool) => vec![LeaseAsk {
                pool,
                key: key.unwrap_or_default(),
                labels: labels.unwrap_or_default(),
                count: count.unwrap_or(1),
                params: params.unwrap_or_default(),
            }],
            None if requests.is_empty() => return Err(invalid("name a `pool`, or several in `requests`")),
            None => requests,
        };
        check_asks(&asks, TEXT_BYTES).map_err(invalid)?;
        holder.iter().try_for_each(|holder| holder.check("holder's name"))?;
        if under.is_some() && !nested {
            return Err(invalid("`under` is only for a request that is `nested`"));
        }
        let ttl = ttl.unwrap_or(DEFAULT_TTL);
        if ttl < SHORTEST_TTL {
            return Err(invalid(format!("the ttl {ttl} is too short; the least is {SHORTEST_TTL}")));
        }
        let asks = self.by_pool(asks)?;
        let defaults = asks.iter().filter_map(|ask| longest_wait(self.pools[&ask.pool].spec.wait));
        let patience = wait.map_or_else(|| defaults.min(), longest_wait);
        let (anonymous, holder) = (holder.is_none(), holder.unwrap_or_else(|| id.to_string().into()));
        let (owner, ttl, arrival) = (owner.clone(), Some(ttl), self.next_arrival());
        Ok(Terms {
            id,
            holder,
            anonymous,
            owner,
            asks,
            job: None,
            ttl,
            patience,
            priority,
            inherits: false,
            retry,
            nested,
            under,
            arrival,
            at,
        })
    }

    /// Brings the asks of each pool together, and refuses a pool that does not exist.
    pub(super) fn by_pool(&self, mut asks: Vec<LeaseAsk>) -> Result<Vec<LeaseAsk>, Refusal> {
        for ask in &asks {
            self.known_pool(&ask.pool)?;
        }
        if asks.len() > 2 {
            let order: Vec<_> = asks.iter().map(|ask| ask.pool.clone()).collect();
            asks.sort_by_key(|ask| order.iter().position(|pool| *pool == ask.pool));
        }
        Ok(asks)
    }

    pub(super) fn known_pool(&self, name: &str) -> Result<&super::state::Pool, Refusal> {
        self.pools.get(name).ok_or_else(|| {
            let others = match self.pools.len() {
                0 => "make one with `berth pool apply FILE`".to_owned(),
                _ => format!("the pools are {}", listed(self.pools.keys())),
            };
            Refusal::not_found(format!("no pool is named {name:.256}; {others}"))
        })
    }
}

fn longest_wait(patience: Patience) -> Option<Span> {
    match patience {
        Patience::Forever => None,
        Patience::Never => Some(Span::ZERO),
        Patience::For(span) => Some(span),
    }
}

pub(super) fn invalid(detail: impl Into<String>) -> Refusal {
    Refusal::invalid("invalid_request", detail)
}

pub(super) fn check_asks(asks: &[LeaseAsk], most_bytes: usize) -> Result<(), String> {
    if asks.len() > MOST_ASKS {
        return Err(format!("the request has {} parts; the limit is {MOST_ASKS}", asks.len()));
    }
    let units: u64 = asks.iter().map(|ask| u64::from(ask.count)).sum();
    if units > MOST_UNITS {
        return Err(format!("the request is for {units} resources; the limit for one lease is {MOST_UNITS}"));
    }
    let bytes: usize = asks.iter().map(|ask| ask.key.len() + size(&ask.labels) + size(&ask.params)).sum();
    if bytes > most_bytes {
        return Err(format!("the keys, labels and parameters have {bytes} bytes; the limit is {most_bytes}"));
    }
    asks.iter().try_for_each(check_ask)
}

fn check_ask(LeaseAsk { pool, key, count, params, .. }: &LeaseAsk) -> Result<(), String> {
    pool.check("pool's name").map_err(|refusal| refusal.detail)?;
    if *count == 0 {
        return Err(format!("the count for pool {pool} is 0; ask for at least 1"));
    }
    if key.len() > KEY_BYTES {
        return Err(format!("the key for pool {pool} has {} bytes; the limit is {KEY_BYTES}", key.len()));
    }
    if key.starts_with('-') {
        return Err(format!("the key {key:?} starts with \"-\", which a hook's command could take for an option"));
    }
    if key.chars().any(char::is_control) {
        return Err(format!("the key {key:?} holds a control character"));
    }
    let mut variables = BTreeMap::new();
    for (name, value) in params {
        if let Some(other) = variables.insert(shell_name(name), name) {
            return Err(format!("the parameters {other} and {name} would be the same variable"));
        }
        if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter)) {
            return Err(format!("the parameter name {name:?} may hold only letters, digits, \"_\", \"-\" and \".\""));
        }
        if value.contains('\0') {
            return Err(format!("the parameter {name} holds a NUL, which no environment variable can"));
        }
    }
    Ok(())
}

pub(crate) fn size(variables: &Variables) -> usize {
    variables.iter().map(|(name, value)| name.len() + value.len() + 1).sum()
}
