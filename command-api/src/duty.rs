//! The writer's thread: it stands by while another server leads, leads when none does, and starts over after a fault.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use berth_domain::{
    Actor, Cell, Command, Timestamp,
    access::AccessRequest,
    log::{Leadership, LogError},
};
use tokio::{sync::oneshot, time::timeout};

use crate::{
    Hub, Problem, random_bytes, wall_clock,
    writer::{News, Replica, Request, Surroundings, Writer},
};

const STANDBY_PATIENCE: Duration = Duration::from_millis(100);
const TAKEOVER_PATIENCE: Duration = Duration::from_secs(3);
const INTRODUCE_EVERY: Duration = Duration::from_secs(5);
/// Where there can be another server, an idle writer asks this often whether it still leads.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Leading,
    Following {
        leader: String,
    },
    /// For a moment, at the start or in a takeover.
    Undecided,
    Unavailable {
        cause: String,
    },
    /// For good.
    Failed {
        cause: String,
    },
}

impl Standing {
    /// The address of the server that leads, or None if it is this one.
    pub(crate) fn leader(&self) -> Result<Option<String>, Problem> {
        match self {
            Self::Leading => Ok(None),
            Self::Following { leader } => Ok(Some(leader.clone())),
            Self::Undecided => Err(Problem::unavailable("no server leads the cell just now")),
            Self::Unavailable { cause } | Self::Failed { cause } => Err(Problem::unavailable(cause)),
        }
    }
}

pub(crate) fn run(hub: &Arc<Hub>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        let began = Instant::now();
        let ended = catch_unwind(AssertUnwindSafe(|| serve(hub)));
        hub.inbox.close();
        let standing = match ended {
            Ok(Ok(())) => return hub.stand(Standing::Unavailable { cause: "the server is stopping".to_owned() }),
            Ok(Err(LogError::Deposed)) => Standing::Undecided,
            Ok(Err(error @ LogError::Unavailable(_))) => Standing::Unavailable { cause: error.to_string() },
            Ok(Err(LogError::Damaged(cause))) => {
                return hub.stand(Standing::Failed { cause: format!("the log is damaged: {cause}") });
            }
            Err(_) => return hub.stand(Standing::Failed { cause: "the writer hit a bug outside a step".to_owned() }),
        };
        match &standing {
            Standing::Unavailable { cause } => tracing::warn!("{cause}; trying again"),
            _ => tracing::warn!("another server has claimed the log; standing by"),
        }
        hub.stand(standing);
        pause = if began.elapsed() > 5 * LONGEST_PAUSE { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        if !hub.inbox.rest(pause) {
            return;
        }
    }
}

/// Returns when the server stops.
fn serve(hub: &Arc<Hub>) -> Result<(), LogError> {
    let mut replica = Replica::load(hub.options.log.clone(), hub.options.snapshots.clone())?;
    hub.gate.load(replica.cell());
    hub.publish(replica.cell(), &News::default());
    if let Some(refusal) = replica.cell().access().variables().find_map(|it| hub.seal.open_items(it).err()) {
        tracing::warn!("{refusal}");
    }
    if !stand_by(hub, &mut replica)? {
        return Ok(());
    }
    let epoch = Instant::now();
    let machine = Machine { hub: hub.clone(), epoch, entropy: Vec::new() };
    let mut writer = replica.lead(&hub.options.address, Box::new(machine), hub.options.node_ttl)?;
    hub.gate.load(writer.cell());
    adopt_token(hub, &mut writer)?;
    tracing::info!(position = writer.cell().position(), "leading the cell");
    hub.inbox.open();
    hub.lookups.send_replace(());
    hub.stand(Standing::Leading);
    let mut requests = VecDeque::new();
    loop {
        let confirm_at = hub.options.replicated.then(|| Instant::now() + CONFIRM_EVERY);
        let until = writer.next_turn().map(|due| epoch + due).into_iter().chain(confirm_at).min();
        if !hub.inbox.take(&mut requests, until) {
            return Ok(());
        }
        if requests.is_empty() && until == confirm_at {
            requests.push_back(Request::Read(Box::new(|_| {})));
        }
        writer.turn(&mut requests)?;
    }
}

/// Follows the log until nobody leads. False if the server stops first.
fn stand_by(hub: &Hub, replica: &mut Replica) -> Result<bool, LogError> {
    let log = &hub.options.log;
    let mut introduced: Option<(Instant, String)> = None;
    while let Leadership::Held { address } = log.leadership(Duration::ZERO)? {
        // Our own address is that of an earlier life, whose silence has not been long enough yet.
        if address == hub.options.address {
            hub.stand(Standing::Undecided);
        } else if introduced.as_ref().is_none_or(|(at, to)| at.elapsed() >= INTRODUCE_EVERY || *to != address) {
            log.introduce(hub.gate.own_hash())?;
            introduced = Some((Instant::now(), address.clone()));
            hub.stand(Standing::Following { leader: address });
        }
        let news = replica.follow(STANDBY_PATIENCE)?;
        hub.publish(replica.cell(), &news);
        if !hub.inbox.rest(Duration::ZERO) {
            return Ok(false);
        }
    }
    if introduced.is_some() {
        hub.stand(Standing::Undecided);
    }
    Ok(true)
}

/// Logs the hash of this server's admin token, so that the token works on the others too.
fn adopt_token(hub: &Hub, writer: &mut Writer) -> Result<(), LogError> {
    let request = AccessRequest::AdoptToken { server: hub.options.server_id.clone(), hash: hub.gate.own_hash() };
    let (actor, command, reply) = (Actor::server(), Command::Access(request), oneshot::channel().0);
    let mut requests = VecDeque::from([Request::Command { actor, idempotency: None, command, reply }]);
    while !requests.is_empty() {
        writer.turn(&mut requests)?;
    }
    Ok(())
}

impl Hub {
    /// As [`Standing::leader`], but it sits out a short takeover.
    pub(crate) async fn leader(&self) -> Result<Option<String>, Problem> {
        if *self.standing.borrow() == Standing::Undecided {
            let mut standing = self.standing.subscribe();
            let _ = timeout(TAKEOVER_PATIENCE, standing.wait_for(|standing| *standing != Standing::Undecided)).await;
        }
        self.standing.borrow().leader()
    }

    fn stand(&self, standing: Standing) {
        self.standing.send_if_modified(|current| {
            if let Standing::Following { leader } = &standing
                && *current != standing
            {
                tracing::info!(leader, "standing by");
            }
            std::mem::replace(current, standing.clone()) != standing
        });
    }

    fn publish(&self, cell: &Cell, news: &News) {
        self.position.store(cell.position(), Ordering::Relaxed);
        self.gate.update(cell, &news.tokens);
        if news.lookups {
            self.lookups.send_replace(());
        }
    }
}

struct Machine {
    hub: Arc<Hub>,
    epoch: Instant,
    /// Fetched in bulk, to spare each step a system call.
    entropy: Vec<u64>,
}

impl Surroundings for Machine {
    fn wall(&self) -> Timestamp {
        wall_clock()
    }

    fn monotonic(&self) -> Duration {
        self.epoch.elapsed()
    }

    fn random(&mut self) -> u64 {
        if self.entropy.is_empty() {
            self.entropy.extend(random_bytes::<512>().as_chunks().0.iter().copied().map(u64::from_ne_bytes));
        }
        self.entropy.pop().expect("it was just filled")
    }

    fn committed(&mut self, cell: &Cell, news: &News) {
        self.hub.publish(cell, news);
    }
}
