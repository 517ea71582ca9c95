//! Runs tasks and pool hooks on a node.
