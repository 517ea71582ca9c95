//! Reads job, unit and pool files into specs.
