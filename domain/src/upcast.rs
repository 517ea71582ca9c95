//! Reading events that an earlier release wrote.
//!
//! To change an event's JSON, add an upcaster to [`UPCASTERS`]. Its version becomes the one that is written.

use std::sync::LazyLock;

use cqrs_es::persist::{EventUpcaster, SemanticVersionEventUpcaster, SerializedEvent};
use serde_json::Value;

/// None yet: every event is at version 1.
pub(crate) static UPCASTERS: LazyLock<Upcasters> = LazyLock::new(Upcasters::default);

/// Oldest first.
#[derive(Default)]
pub(crate) struct Upcasters(Vec<Upcaster>);

struct Upcaster {
    event_type: &'static str,
    version: u32,
    rewrite: SemanticVersionEventUpcaster,
}

impl Upcasters {
    /// `rewrite` turns the JSON of an `event_type`, such as `job.Placed`, from the version before into `version`.
    #[cfg_attr(not(test), expect(dead_code, reason = "no event has a second version"))]
    pub(crate) fn with(mut self, event_type: &'static str, version: u32, rewrite: fn(Value) -> Value) -> Self {
        let rewrite = SemanticVersionEventUpcaster::new(event_type, &version.to_string(), Box::new(rewrite));
        self.0.push(Upcaster { event_type, version, rewrite });
        self
    }

    pub(crate) fn current_version(&self, aggregate: &str, name: impl FnOnce() -> String) -> u32 {
        if self.0.is_empty() {
            return 1;
        }
        let event_type = format!("{aggregate}.{}", name());
        self.0.iter().rfind(|upcaster| upcaster.event_type == event_type).map_or(1, |upcaster| upcaster.version)
    }

    pub(crate) fn upcast(&self, event_type: String, version: u32, payload: Value) -> Value {
        let stored = SerializedEvent::new(
            String::new(),
            0,
            String::new(),
            event_type,
            version.to_string(),
            payload,
            Value::Null,
        );
        let rewritten = self.0.iter().fold(stored, |event, Upcaster { rewrite, .. }| {
            if rewrite.can_upcast(&event.event_type, &event.event_version) { rewrite.upcast(event) } else { event }
        });
        rewritten.payload
    }
}

pub(crate) fn current_version(aggregate: &str, name: impl FnOnce() -> String) -> u32 {
    UPCASTERS.current_version(aggregate, name)
}
