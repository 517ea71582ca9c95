//! Single-use codes, by which `berth ui` hands its token to the page without putting it in a URL.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use axum::{body::Body, extract::State, http::HeaderMap, response::Response};
use berth_domain::{Hash, Role};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Api, Denied,
    gate::bearer,
    problem::{Problem, json_response, read_body},
};

const LIFETIME: Duration = Duration::from_secs(120);
/// Past this many unused codes, the oldest is dropped.
const MOST_CODES: usize = 256;
const BODY_BYTES: usize = 1024;

/// Oldest first.
#[derive(Default)]
pub(crate) struct Codes(Mutex<VecDeque<Code>>);

struct Code {
    /// Codes are compared by their hashes, so that the time taken tells nothing.
    hash: Hash,
    token: String,
    issued: Instant,
}

impl Codes {
    fn unexpired(&self) -> MutexGuard<'_, VecDeque<Code>> {
        let mut codes = self.0.lock().expect("nothing panics with the codes in hand");
        codes.retain(|code| code.issued.elapsed() < LIFETIME);
        codes
    }
}

pub(crate) async fn issue_code(State(api): State<Api>, headers: HeaderMap) -> Result<Response, Problem> {
    let token = bearer(&headers);
    api.gate.admit(token, Role::Read)?;
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| Problem::internal(format!("no random bytes: {error}")))?;
    let code = format!("{:032x}", u128::from_le_bytes(random));
    let mut codes = api.codes.unexpired();
    if codes.len() == MOST_CODES {
        codes.pop_front();
    }
    let (hash, token) = (Hash::of(code.as_bytes()), token.unwrap_or_default().to_owned());
    codes.push_back(Code { hash, token, issued: Instant::now() });
    Ok(json_response(json!({ "code": code, "seconds": LIFETIME.as_secs() }).to_string()))
}

pub(crate) async fn redeem_code(State(api): State<Api>, body: Body) -> Result<Response, Problem> {
    #[derive(Deserialize)]
    struct Asked {
        code: String,
    }

    let Asked { code } = serde_json::from_slice(&read_body(body, BODY_BYTES).await?)
        .map_err(|error| Problem::invalid(format!(r#"the body must be {{"code": "…"}}: {error}"#)))?;
    let (mut codes, hash) = (api.codes.unexpired(), Hash::of(code.as_bytes()));
    let code = codes.iter().position(|code| code.hash == hash).and_then(|index| codes.remove(index));
    let unknown = || Denied::Unknown("this link was used already or has expired; run `berth ui` again".to_owned());
    Ok(json_response(json!({ "token": code.ok_or_else(unknown)?.token }).to_string()))
}
