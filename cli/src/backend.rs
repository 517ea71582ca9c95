//! Opens the log and the view store.
