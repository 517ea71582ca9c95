//! Wires the crates into a server.
