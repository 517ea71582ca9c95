//! A supervisor's line to the agent. An agent that is frozen or gone never holds it up.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
};

use rustix::event::{PollFd, PollFlags};

use super::message::{News, Notice, Order, Plan, line};
use crate::linux::{clock::wall_time, waiter::readable};

pub(super) struct Link {
    /// Every notice so far. Each agent that connects gets them all.
    history: Vec<u8>,
    journal: Option<File>,
    listener: Option<UnixListener>,
    agent: Option<Peer>,
}

struct Peer {
    stream: UnixStream,
    sent: usize,
    inbox: Vec<u8>,
}

impl Peer {
    fn new(stream: UnixStream) -> Self {
        Self { stream, sent: 0, inbox: Vec::new() }
    }

    /// Whether anything came. An error means that the agent is gone.
    fn receive(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 4096];
        match self.stream.read(&mut buffer) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => {
                self.inbox.extend(&buffer[..length]);
                Ok(true)
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn take_line(&mut self) -> Option<Vec<u8>> {
        let rest = self.inbox.split_off(self.inbox.iter().position(|byte| *byte == b'\n')? + 1);
        Some(std::mem::replace(&mut self.inbox, rest))
    }
}

impl Link {
    pub fn open(connection: OwnedFd) -> Option<(Self, Plan)> {
        let mut agent = Peer::new(connection.into());
        agent.stream.set_nonblocking(false).ok()?;
        // The agent sends no order before it has had a notice, so the plan's line is all there is.
        while agent.inbox.last() != Some(&b'\n') {
            agent.receive().ok()?;
        }
        let plan = serde_json::from_slice(&std::mem::take(&mut agent.inbox)).ok()?;
        agent.stream.set_nonblocking(true).ok()?;
        Some((Self { history: Vec::new(), journal: None, listener: None, agent: Some(agent) }, plan))
    }

    /// Makes the run one that later agents can adopt.
    pub fn keep(&mut self, journal: &Path, listener: Option<OwnedFd>) -> io::Result<()> {
        self.listener = listener.map(UnixListener::from);
        self.listener.iter().try_for_each(|listener| listener.set_nonblocking(true))?;
        let began = line(&Notice { time: wall_time(), news: News::Began });
        self.journal.insert(File::create(journal)?).write_all(&began)?;
        self.history = began;
        Ok(())
    }

    /// The agent hears of it at the next [`flush`](Self::flush), together with whatever else has happened.
    pub fn tell(&mut self, news: News) {
        let is_last = matches!(news, News::Ended(_));
        let notice = line(&Notice { time: wall_time(), news });
        if let Some(journal) = &mut self.journal {
            // On a full disk the work goes on, and the agent still hears of it.
            journal.write_all(&notice).ok();
        }
        self.history.extend(notice);
        if is_last {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if let Some(agent) = self.agent.as_mut().filter(|agent| agent.sent < self.history.len()) {
            agent.sent += agent.stream.write(&self.history[agent.sent..]).unwrap_or(0);
        }
    }

    pub fn orders(&mut self) -> Vec<Order> {
        let mut orders = Vec::new();
        while let Some(agent) = &mut self.agent {
            let received = agent.receive();
            orders.extend(
                std::iter::from_fn(|| agent.take_line()).flat_map(|line| serde_json::from_slice::<Order>(&line)),
            );
            match received {
                Ok(true) => {}
                Ok(false) => break,
                Err(_) => self.agent = None,
            }
        }
        if let Some((stream, _)) = self.listener.as_ref().and_then(|listener| listener.accept().ok()) {
            self.agent = stream.set_nonblocking(true).is_ok().then(|| Peer::new(stream));
        }
        orders
    }

    /// Whether no agent is there, and none can come.
    pub fn is_abandoned(&self) -> bool {
        self.agent.is_none() && self.listener.is_none()
    }

    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        let agent = self.agent.iter().map(|agent| {
            let behind = if agent.sent < self.history.len() { PollFlags::OUT } else { PollFlags::empty() };
            PollFd::new(&agent.stream, PollFlags::IN | behind)
        });
        agent.chain(self.listener.iter().map(readable))
    }

    pub fn close(&mut self) {
        (self.listener, self.agent, self.journal) = (None, None, None);
    }
}
