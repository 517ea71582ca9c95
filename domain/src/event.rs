//! The events of all aggregates, and how one is stored.

use std::{borrow::Cow, cmp::Ordering};

use cqrs_es::Aggregate;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::{
    Cell, CellId, IncarnationId, Name, Subject,
    access::{Access, AccessEvent},
    aggregate::{type_in, variant_name},
    job::{Job, JobEvent},
    lease::{PoolEvent, Pools},
    node::{Node, NodeEvent},
    operation::{OperationQueue, QueueEvent},
    upcast::{UPCASTERS, Upcasters, current_version},
};

const CELL: &str = "cell";

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The first event of every log.
    Founded(CellId),
    Job(IncarnationId, JobEvent),
    Node(Name, NodeEvent),
    Queue(QueueEvent),
    Pool(PoolEvent),
    Access(AccessEvent),
}

impl Event {
    /// Like `job.Placed`.
    pub fn type_name(&self) -> String {
        match self {
            Self::Founded(_) => format!("{CELL}.Founded"),
            Self::Job(_, event) => format!("{}.{}", Job::TYPE, variant_name(event)),
            Self::Node(_, event) => format!("{}.{}", Node::TYPE, variant_name(event)),
            Self::Queue(event) => format!("{}.{}", OperationQueue::TYPE, variant_name(event)),
            Self::Pool(event) => format!("{}.{}", Pools::TYPE, variant_name(event)),
            Self::Access(event) => format!("{}.{}", Access::TYPE, variant_name(event)),
        }
    }

    /// All that the event changes, some of it perhaps twice.
    pub fn subjects(&self, found: &mut Vec<Subject>) {
        match self {
            Self::Founded(_) => {}
            Self::Job(job, event) => event.subjects(*job, found),
            Self::Node(node, _) => found.push(Subject::Node(node.clone())),
            Self::Queue(event) => event.subjects(found),
            Self::Pool(event) => event.subjects(found),
            Self::Access(event) => event.subjects(found),
        }
    }

    /// Whether [`Cell::catalogue`] may answer differently after it.
    pub fn changes_catalogue(&self) -> bool {
        matches!(self, Self::Job(_, event) if event.changes_catalogue())
    }

    /// A sentence for the audit, given the cell just before the event. None for mere bookkeeping.
    pub fn story(&self, cell: &Cell) -> Option<String> {
        match self {
            Self::Founded(id) => Some(format!("cell {id} was founded")),
            Self::Job(job, event) => event.story(*job, cell),
            Self::Node(node, event) => Some(event.story(node)),
            Self::Queue(event) => event.story(cell),
            Self::Pool(event) => event.story(cell),
            Self::Access(event) => event.story(cell),
        }
    }

    fn decode(stored: Stored<'_, Cow<'_, str>, &RawValue>, upcasters: &Upcasters) -> Result<Self, String> {
        let Stored { aggregate, id, version, event } = stored;
        let (id, name) = (id.unwrap_or_default(), || type_in(event.get()).to_owned());
        let unreadable = |error: serde_json::Error| format!("event {aggregate}.{} cannot be read: {error}", name());
        let json = match version.cmp(&upcasters.current_version(aggregate, name)) {
            Ordering::Equal => Cow::Borrowed(event.get()),
            Ordering::Less => {
                let payload = serde_json::from_str(event.get()).map_err(unreadable)?;
                upcasters.upcast(format!("{aggregate}.{}", name()), version, payload).to_string().into()
            }
            Ordering::Greater => {
                return Err(format!("event {aggregate}.{} has version {version}; upgrade berth to read it", name()));
            }
        };
        Ok(match aggregate {
            CELL => Self::Founded(id.parse()?),
            Job::TYPE => Self::Job(id.parse()?, serde_json::from_str(&json).map_err(unreadable)?),
            Node::TYPE => Self::Node(id.as_ref().into(), serde_json::from_str(&json).map_err(unreadable)?),
            OperationQueue::TYPE => Self::Queue(serde_json::from_str(&json).map_err(unreadable)?),
            Pools::TYPE => Self::Pool(serde_json::from_str(&json).map_err(unreadable)?),
            Access::TYPE => Self::Access(serde_json::from_str(&json).map_err(unreadable)?),
            _ => return Err(format!("the aggregate {aggregate} is unknown; upgrade berth to read it")),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<'a, Id, Payload> {
    aggregate: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Id>,
    version: u32,
    event: Payload,
}

fn store<S: Serializer>(
    serializer: S,
    aggregate: &str,
    id: Option<impl Serialize>,
    event: &impl Serialize,
) -> Result<S::Ok, S::Error> {
    Stored { aggregate, id, version: current_version(aggregate, || variant_name(event)), event }.serialize(serializer)
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Founded(id) => store(serializer, CELL, Some(id), &"Founded"),
            Self::Job(job, event) => store(serializer, Job::TYPE, Some(job), event),
            Self::Node(node, event) => store(serializer, Node::TYPE, Some(node), event),
            Self::Queue(event) => store(serializer, OperationQueue::TYPE, None::<()>, event),
            Self::Pool(event) => store(serializer, Pools::TYPE, None::<()>, event),
            Self::Access(event) => store(serializer, Access::TYPE, None::<()>, event),
        }
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::decode(Stored::deserialize(deserializer)?, &UPCASTERS).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// As if the field had been a `path`, then a list of `parts`, and only in version 3 a `name`.
    fn upcasters() -> Upcasters {
        const TYPE: &str = "access.VariableDeleted";
        fn split(event: Value) -> Value {
            let parts: Vec<_> = event["VariableDeleted"]["path"].as_str().unwrap().split(':').collect();
            json!({"VariableDeleted": {"parts": parts}})
        }
        fn join(event: Value) -> Value {
            let parts: Vec<String> = serde_json::from_value(event["VariableDeleted"]["parts"].clone()).unwrap();
            json!({"VariableDeleted": {"name": parts.join("/")}})
        }
        Upcasters::default().with(TYPE, 2, split).with(TYPE, 3, join)
    }

    fn read(version: u32, event: Value) -> Result<Event, String> {
        let stored = json!({"aggregate": "access", "version": version, "event": event}).to_string();
        Event::decode(serde_json::from_str(&stored).unwrap(), &upcasters())
    }

    #[test]
    fn every_older_version_is_read_as_the_newest() {
        let newest = Ok(Event::Access(AccessEvent::VariableDeleted { name: "db/login".into() }));
        assert_eq!(read(1, json!({"VariableDeleted": {"path": "db:login"}})), newest);
        assert_eq!(read(2, json!({"VariableDeleted": {"parts": ["db", "login"]}})), newest);
        assert_eq!(read(3, json!({"VariableDeleted": {"name": "db/login"}})), newest);
    }

    #[test]
    fn a_newer_version_is_refused_by_name_and_each_type_has_its_own() {
        let refusal = |name, version| format!("event access.{name} has version {version}; upgrade berth to read it");
        assert_eq!(read(4, json!({"VariableDeleted": {"name": "db"}})), Err(refusal("VariableDeleted", 4)));
        assert_eq!(read(2, json!({"TokenRevoked": {}})), Err(refusal("TokenRevoked", 2)));
    }
}
