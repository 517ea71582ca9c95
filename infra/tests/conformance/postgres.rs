use berth_infra::{PostgresSettings, PostgresViews};
use berth_projections::store::{Table, ViewStore};
use postgres::{Client, NoTls};

use crate::{
    fresh_cell, service,
    views::{self, at, contents, put},
};

fn url() -> String {
    service("BERTH_TEST_POSTGRES")
}

fn open(url: &str, cell: &str) -> PostgresViews {
    PostgresViews::new(&PostgresSettings::new(url, None, cell).unwrap()).unwrap()
}

fn execute(sql: &str) {
    Client::connect(&url(), NoTls).unwrap().batch_execute(sql).unwrap();
}

views::suite!(|test: fn(&dyn ViewStore)| test(&open(&url(), &fresh_cell())));

#[test]
fn cells_do_not_see_each_other() {
    let cell = fresh_cell();
    open(&url(), &cell).write(Table::Live, None, &at(1), &[put("a", "1")]).unwrap();
    assert_eq!(contents(&open(&url(), &cell.to_uppercase())), (0, vec![]));
    assert_eq!(contents(&open(&url(), &cell)).0, 1);
}

#[test]
fn lost_connections_and_dropped_tables_are_made_again() {
    let cell = fresh_cell();
    let store = open(&format!("{}?application_name={cell}", url()), &cell);
    store.write(Table::Live, None, &at(1), &[put("a", "1")]).unwrap();
    execute(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{cell}'"));
    store.write(Table::Live, Some(&at(1)), &at(2), &[]).unwrap();
    assert_eq!(contents(&store), (2, vec!["a=1".into()]));

    execute(&format!("DROP TABLE \"berth_{cell}\".live"));
    assert_eq!(contents(&store), (0, vec![]));
}

#[test]
fn tls_checks_what_the_mode_asks_for() {
    let connect = |url: &str, query: &str| open(&format!("{url}?{query}"), &fresh_cell()).try_connect();
    let trusting = |mode| format!("sslmode={mode}&sslrootcert={}", service("BERTH_TEST_CERTIFICATE"));
    let other_name = url().replace("127.0.0.1", "localhost");

    assert_eq!(connect(&url(), "sslmode=require"), Ok(Ok(())));
    assert_eq!(connect(&other_name, &trusting("verify-ca")), Ok(Ok(())));
    assert_eq!(connect(&url(), &trusting("verify-full")), Ok(Ok(())));
    assert!(connect(&other_name, &trusting("verify-full")).unwrap_err().contains("not valid for name"));
    assert!(connect(&url(), "sslmode=verify-ca").unwrap_err().contains("certificate"));
}

#[test]
fn a_missing_database_is_a_refusal_and_not_an_outage() {
    let refusal = open(&format!("{}_missing", url()), "any").try_connect().unwrap_err();
    assert!(refusal.contains("does not exist"), "{refusal}");
}
