//! Kafka and SQLite logs, Postgres and SQLite view stores, and snapshots.
