//! Folds records into the rows of the views.

pub mod store;
