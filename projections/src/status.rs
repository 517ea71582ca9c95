//! The documents of `berth status --json`. They are spliced from the stored JSON, which is never parsed.

use std::collections::HashMap;

use crate::{ViewError, Viewpoint, rows::kind, store::Selection};

impl Viewpoint {
    /// A [`crate::rows::Status`].
    pub fn status(&self) -> Result<String, ViewError> {
        let all = |kind| Selection { kind, ..Selection::default() };
        let page = self.read(&[all(kind::JOB), all(kind::ALLOCATION)])?;
        let (jobs, mut allocations) = (&page.results[0].rows, HashMap::<_, Vec<_>>::new());
        for (_, allocation) in &page.results[1].rows {
            allocations.entry(incarnation_in(allocation)).or_default().push(allocation.as_str());
        }
        let size =
            page.results.iter().flat_map(|selected| &selected.rows).map(|(_, json)| json.len() + 20).sum::<usize>();
        let mut document = format!(r#"{{"position":{},"jobs":["#, page.position);
        document.reserve(size + 2);
        for (index, (_, job)) in jobs.iter().enumerate() {
            if index > 0 {
                document.push(',');
            }
            splice(&mut document, job, allocations.get(incarnation_in(job)).map_or(&[], Vec::as_slice));
        }
        Ok(document + "]}")
    }

    /// A [`crate::rows::JobStatus`], if a job has exactly this name.
    pub fn job_status(&self, name: &str) -> Result<Option<String>, ViewError> {
        let job = Selection { kind: kind::JOB, ids: Some(vec![name.to_owned()]), ..Selection::default() };
        let mut incarnation = self.with_cell(|cell| cell.jobs().named(name).map(|job| job.incarnation.to_string()));
        // Both must come from one read, and the name may have a new life by the time of that.
        loop {
            let owners = Some(incarnation.iter().cloned().collect());
            let page =
                self.read(&[job.clone(), Selection { kind: kind::ALLOCATION, owners, ..Selection::default() }])?;
            let Some((_, job)) = page.results[0].rows.first() else { return Ok(None) };
            if incarnation.as_deref() == Some(incarnation_in(job)) {
                let allocations: Vec<_> = page.results[1].rows.iter().map(|(_, json)| json.as_str()).collect();
                let mut document = String::new();
                splice(&mut document, job, &allocations);
                return Ok(Some(document));
            }
            incarnation = Some(incarnation_in(job).to_owned());
        }
    }
}

fn splice(document: &mut String, job: &str, allocations: &[&str]) {
    document.extend([job.strip_suffix('}').unwrap_or(job), r#","allocations":["#, &allocations.join(","), "]}"]);
}

/// The key cannot be mistaken for a user's text, in which every quote is escaped.
fn incarnation_in(row: &str) -> &str {
    row.split_once(r#""incarnation":""#).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default()
}
