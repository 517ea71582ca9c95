//! The writer, and the HTTP routes for commands and agents.
