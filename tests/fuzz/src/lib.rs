//! What the fuzz targets hold a reader to, beside never panicking, hanging or running out of memory.

use berth_formats::{job_from_json, parse_job};

/// A job that is accepted can be printed and read back. An error is one line.
pub fn check_job(text: &str, file_name: &str) {
    match parse_job(text, file_name) {
        Ok(document) => {
            let printed = serde_json::to_string(&document.jobs[0]).unwrap();
            assert_eq!(job_from_json(&printed).as_ref(), Ok(&document.jobs[0]));
        }
        Err(error) => {
            assert!(!error.to_string().contains('\n'));
            assert!(error.excerpt().is_none_or(|excerpt| excerpt.lines().count() == 2));
        }
    }
}
