//! A fake node behind the agents' protocol. It is cut off and rebooted, and its tasks and hooks fail.

use std::time::Duration;

use berth_command_api::writer::{Answer, Request};
use berth_domain::{
    Command, Refusal,
    node::NodeRequest,
    protocol::{End, EndKind, Orders, OrdersMark, Reports, Welcome},
};

use crate::{
    network::{Call, Network, admin},
    support::{FakeNode, Gate, exited, hook_ended, killed_by},
    workload::is_broken,
};

pub struct Agent {
    pub node: FakeNode,
    /// None until it has joined.
    session: Option<Session>,
    join: Option<Call<Answer>>,
    /// They stay the same until they are acknowledged.
    sending: Option<Reports>,
    cut_off_until: Duration,
    /// What holds a lease dies then.
    lease_deadline: Duration,
}

#[derive(Default)]
struct Session {
    next_heartbeat: Duration,
    seen: Option<OrdersMark>,
    heartbeat: Option<Call<Welcome>>,
    orders: Option<Call<Orders>>,
    report: Option<Call<Answer>>,
}

impl Agent {
    pub fn new(name: &str) -> Self {
        let (session, join, sending, cut_off_until, lease_deadline) = Default::default();
        Self { node: FakeNode::new(name), session, join, sending, cut_off_until, lease_deadline }
    }

    pub fn act(&mut self, network: &mut Network) {
        if network.fault_every(90.0) {
            self.cut_off_until = network.within(20);
        } else if network.fault_every(150.0) {
            self.node.reboot();
            self.session = None;
        }
        if network.now >= self.cut_off_until
            && let Err(refusal) = self.talk(network)
        {
            assert!(matches!(refusal.code, "node_down" | "not_found"), "an agent was refused: {refusal:?}");
            self.session = None;
        }
        self.run_tasks(network);
        self.run_hooks(network);
    }

    /// Whether the server knows all that has happened here.
    pub fn is_heard(&self) -> bool {
        self.session.is_some() && self.node.reports().is_none()
    }

    fn talk(&mut self, network: &mut Network) -> Result<(), Refusal> {
        let tell = |request, reply| Request::Command {
            actor: admin(),
            idempotency: None,
            command: Command::Node(request),
            reply,
        };
        let Some(session) = &mut self.session else {
            let join = |reply| tell(NodeRequest::Join(Box::new(self.node.join())), reply);
            if let Some((_, answer)) = network.ask(&mut self.join, join) {
                self.session = answer.map(|_| Some(Session::default()))?;
            }
            return Ok(());
        };
        let caller = self.node.caller.clone();
        if network.now >= session.next_heartbeat
            && let Some((sent, answer)) =
                network.ask(&mut session.heartbeat, |reply| Request::Heartbeat { caller: caller.clone(), reply })
        {
            let welcome = answer?;
            session.next_heartbeat = sent + welcome.heartbeat_every.duration();
            self.lease_deadline = sent + welcome.lease_ttl.duration();
        }
        let orders = |reply| Request::Orders { caller: caller.clone(), seen: session.seen, reply };
        if network.now < self.lease_deadline
            && let Some((_, answer)) = network.ask(&mut session.orders, orders)
        {
            let Orders { mark, complete, assignments, withdrawn, hooks, .. } = answer?;
            session.seen = Some(mark);
            if complete {
                self.node.obey_all(assignments);
            } else {
                assignments.into_iter().for_each(|assignment| self.node.obey(assignment));
                withdrawn.into_iter().for_each(|id| self.node.withdraw(id));
            }
            hooks.into_iter().for_each(|hooks| self.node.obey_hooks(hooks));
        }
        self.sending = self.sending.take().or_else(|| self.node.reports());
        if let Some(reports) = &self.sending {
            let report = |reply| tell(NodeRequest::Report { caller: caller.clone(), reports: reports.clone() }, reply);
            if let Some((_, answer)) = network.ask(&mut session.report, report) {
                answer?;
                self.node.acknowledge(reports);
                self.sending = None;
            }
        }
        Ok(())
    }

    fn run_tasks(&mut self, network: &mut Network) {
        for id in self.node.runs.keys().copied().collect::<Vec<_>>() {
            let run = &self.node.runs[&id];
            let spec = &run.assignment.spec;
            if run.assignment.lease.is_some() && network.now >= self.lease_deadline {
                self.node.end(id, End::new(EndKind::Vanished, "its lease ran out"));
            } else if network.fault_every(60.0) {
                match network.random.bool() && run.gate.is_none() {
                    true => self.node.wind_down(id, exited(1)),
                    false => self.node.end(id, killed_by("SIGKILL")),
                }
            } else if run.gate.is_none() {
                if spec.kind.runs_to_completion() && network.every(5.0) {
                    self.node.end(id, exited(0));
                }
            } else if !(run.gate == Some(Gate::Ready) && is_broken(spec))
                && network.every(if run.gate == Some(Gate::Stop) { 1.0 } else { 0.1 })
            {
                self.node.pass(id);
            }
        }
    }

    fn run_hooks(&mut self, network: &mut Network) {
        for id in self.node.hooks.keys().copied().collect::<Vec<_>>() {
            if network.every(0.3) {
                let status = if network.is_stormy { network.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 1, 75]) } else { 0 };
                self.node.finish_hook(hook_ended(&self.node.hooks[&id], status, "output"));
            }
        }
    }
}
