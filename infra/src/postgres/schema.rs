//! The tables of one cell.

use postgres::Client;

/// Under the "C" collation, text is ordered by its bytes, as in SQLite.
pub(super) const COLUMNS: &str = r#"
    kind text COLLATE "C" NOT NULL, id text COLLATE "C" NOT NULL, owner text COLLATE "C", place text COLLATE "C",
    state text COLLATE "C", json text COLLATE "C" NOT NULL, PRIMARY KEY (kind, id)"#;

/// A server that freezes inside a transaction must not hold the checkpoint's lock against its successor.
const SESSION: &str = "
    SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '10s';
    SET statement_timeout = '15s';
    SET jit = off;
    CREATE TEMPORARY TABLE incoming (
        kind text COLLATE \"C\", id text COLLATE \"C\", owner text, place text, state text, json text
    ) ON COMMIT DELETE ROWS;";

/// A rebuild fills its table without these, and adds them at the end.
pub(super) fn indexes(table: &str) -> String {
    format!(
        "CREATE INDEX ON {table} (kind, owner, id) WHERE owner IS NOT NULL;
         CREATE INDEX ON {table} (kind, place, id) WHERE place IS NOT NULL;"
    )
}

/// Sets up a new connection, and makes the tables that are missing.
pub(super) fn prepare(client: &mut Client, schema: &str) -> Result<(), postgres::Error> {
    let quoted = format!("\"{}\"", schema.replace('"', "\"\""));
    client.batch_execute(&format!("SET search_path = {quoted}; {SESSION}"))?;
    let mut transaction = client.transaction()?;
    // Two servers may start at once.
    transaction.execute("SELECT pg_advisory_xact_lock(hashtext($1))", &[&schema])?;
    if transaction.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema])?.is_none() {
        transaction.batch_execute(&format!("CREATE SCHEMA {quoted}"))?;
    }
    transaction.batch_execute(&format!(
        "DO $$ BEGIN
            IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
                RAISE 'the database''s encoding is %, but names need UTF8', current_setting('server_encoding');
            END IF;
            IF to_regclass('checkpoints') IS NULL THEN
                CREATE TABLE checkpoints (name text PRIMARY KEY, checkpoint text);
                INSERT INTO checkpoints VALUES ('live'), ('rebuilding');
            END IF;
            IF to_regclass('live') IS NULL THEN
                CREATE TABLE live ({COLUMNS});
                {live_indexes}
                UPDATE checkpoints SET checkpoint = NULL WHERE name = 'live';
            END IF;
            IF to_regclass('rebuilding') IS NULL THEN
                CREATE TABLE rebuilding ({COLUMNS});
                UPDATE checkpoints SET checkpoint = NULL WHERE name = 'rebuilding';
            END IF;
        END $$",
        live_indexes = indexes("live"),
    ))?;
    transaction.commit()
}
