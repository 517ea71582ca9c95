//! How the aggregates meet `cqrs-es`.

use cqrs_es::{Aggregate, event_sink::EventSink};
use futures_util::FutureExt;

/// Runs a command on a live aggregate, at a cost that does not grow with its history.
pub(crate) fn execute<A: Aggregate<Services = ()>>(
    live: &mut A,
    command: A::Command,
) -> Result<Vec<A::Event>, A::Error> {
    let work = async {
        let sink = EventSink::default();
        live.handle(command, &(), &sink).await?;
        Ok(sink.collect().await)
    };
    // The sink locks a tokio mutex. In a task, it would yield after 128 writes.
    tokio::task::coop::unconstrained(work).now_or_never().expect("aggregates never wait")
}

/// Implements `Aggregate` through a type's own `decide(&self, command)` and `evolve(&mut self, event)`.
///
/// The sink applies each event at once and an error undoes nothing, so all deciding comes first.
macro_rules! aggregate {
    ($aggregate:ty, $name:literal, $command:ty, $event:ty) => {
        impl cqrs_es::Aggregate for $aggregate {
            const TYPE: &'static str = $name;
            type Command = $command;
            type Event = $event;
            type Error = $crate::Refusal;
            type Services = ();

            async fn handle(
                &mut self,
                command: $command,
                _: &(),
                sink: &cqrs_es::event_sink::EventSink<Self>,
            ) -> Result<(), $crate::Refusal> {
                for event in self.decide(command)? {
                    sink.write(event, self).await;
                }
                Ok(())
            }

            fn apply(&mut self, event: $event) {
                self.evolve(event);
            }
        }

        impl cqrs_es::DomainEvent for $event {
            fn event_type(&self) -> String {
                $crate::aggregate::variant_name(self)
            }

            fn event_version(&self) -> String {
                $crate::upcast::current_version($name, || self.event_type()).to_string()
            }
        }
    };
}

pub(crate) use aggregate;

/// The name that serde gives an event, which is the one in the log.
pub(crate) fn variant_name(event: &impl serde::Serialize) -> String {
    // The name is the first quoted word, so the write may run out of room after it.
    let mut start = [0; 64];
    let _ = serde_json::to_writer(&mut start[..], event);
    type_in(&String::from_utf8_lossy(&start)).to_owned()
}

/// The type of an event, given its JSON.
pub(crate) fn type_in(json: &str) -> &str {
    json.split('"').nth(1).unwrap_or_default()
}
