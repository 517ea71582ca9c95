use cqrs_es::test::TestFramework;

use super::*;

fn token(id: u64, name: &str, created: u64) -> Token {
    let (id, name, created, hash) = (TokenId(id), name.into(), Timestamp(created), Hash([id as u8; 32]));
    Token { id, name, role: Role::Read, node: None, server: None, created, expires: None, hash }
}

fn own(id: u64, server: &str) -> Token {
    Token { server: Some(server.into()), role: Role::Admin, ..token(id, ADMIN, 0) }
}

fn given(tokens: &[Token]) -> Vec<AccessEvent> {
    tokens.iter().cloned().map(AccessEvent::TokenCreated).collect()
}

#[test]
fn a_live_token_keeps_its_name() {
    TestFramework::<Access>::with(())
        .given(given(&[token(1, "ci", 0)]))
        .when(AccessCommand::Create(token(2, "ci", 5)))
        .then_expect_error_message(
            "a token named ci, with the role read, exists since 1970-01-01T00:00:00.000Z; revoke it first",
        );
}

#[test]
fn an_expired_token_gives_up_its_name() {
    TestFramework::<Access>::with(())
        .given(given(&[Token { expires: Some(Timestamp(5)), ..token(1, "ci", 0) }]))
        .when(AccessCommand::Create(token(2, "ci", 5)))
        .then_expect_events(vec![
            AccessEvent::TokenDropped { id: TokenId(1) },
            AccessEvent::TokenCreated(token(2, "ci", 5)),
        ]);
}

#[test]
fn a_new_admin_token_replaces_only_that_of_its_server() {
    TestFramework::<Access>::with(())
        .given(given(&[own(1, "a"), own(2, "b")]))
        .when(AccessCommand::Adopt(own(3, "a")))
        .then_expect_events(vec![AccessEvent::TokenRevoked { id: TokenId(1) }, AccessEvent::TokenCreated(own(3, "a"))]);
}

#[test]
fn a_known_admin_token_is_not_logged_again() {
    TestFramework::<Access>::with(())
        .given(given(&[own(1, "a")]))
        .when(AccessCommand::Adopt(Token { id: TokenId(2), ..own(1, "b") }))
        .then_expect_events(vec![]);
}

#[test]
fn a_variable_that_has_changed_is_not_overwritten() {
    let (name, keys, sealed) = (Name::from("db"), vec!["password".to_owned()], String::new());
    let stored = Variable { name: name.clone(), keys: keys.clone(), version: 2, updated: Timestamp(0), sealed };
    TestFramework::<Access>::with(())
        .given(vec![AccessEvent::VariablePut(stored)])
        .when(AccessCommand::Put { name, keys, sealed: String::new(), check_version: Some(1), now: Timestamp(1) })
        .then_expect_error_message("variable db is at version 2, not 1");
}

#[test]
fn a_shown_event_has_no_hash() {
    let shown = AccessEvent::TokenCreated(token(1, "ci", 0)).shown();
    assert_eq!(shown["TokenCreated"]["name"], "ci");
    assert!(shown["TokenCreated"].get("hash").is_none());
}
