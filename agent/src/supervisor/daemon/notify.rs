//! What a daemon says of itself, by systemd's `sd_notify` protocol.

use std::{
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    time::Duration,
};

use berth_domain::{
    Span,
    spec::{DaemonKind, NotifyAccess},
};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, UCred, recvmsg};

use super::{Service, State};
use crate::{
    linux::{
        Explain,
        clock::Uptime,
        process::{Process, own_pid},
    },
    supervisor::{Host, message::DaemonPlan},
};

/// At one wake-up, so that a flood delays nothing else.
const MOST_MESSAGES: usize = 64;

pub(super) struct NotifySocket {
    pub socket: UnixDatagram,
    /// For `$NOTIFY_SOCKET`.
    pub address: String,
}

impl NotifySocket {
    pub fn open_if_needed(plan: &DaemonPlan) -> Result<Option<Self>, String> {
        let daemon = &plan.daemon;
        let needed = daemon.kind == DaemonKind::Notify
            || !daemon.watchdog.is_zero()
            || daemon.notify_access == NotifyAccess::All;
        needed.then(|| Self::open(plan).cannot("open its socket for notifications")).transpose()
    }

    fn open(plan: &DaemonPlan) -> io::Result<Self> {
        // A path can be too long for a socket.
        let at_path = plan.notify_path.as_ref().and_then(|path| {
            std::fs::remove_file(path).ok();
            Some(Self { socket: UnixDatagram::bind(path).ok()?, address: path.display().to_string() })
        });
        let opened = match at_path {
            Some(opened) => opened,
            None => {
                let name = format!("berth/{}/{}", own_pid(), Uptime::now().0);
                Self {
                    socket: UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?,
                    address: format!("@{name}"),
                }
            }
        };
        rustix::net::sockopt::set_socket_passcred(&opened.socket, true)?;
        Ok(opened)
    }

    fn receive(&self) -> Option<(Option<UCred>, String)> {
        let mut text = [0; 4096];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let length = recvmsg(&self.socket, &mut [IoSliceMut::new(&mut text)], &mut ancillary, flags).ok()?.bytes;
        let sender = ancillary.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmCredentials(sender) => Some(sender),
            _ => None,
        });
        Some((sender, String::from_utf8_lossy(&text[..length]).into_owned()))
    }
}

impl Service {
    pub(super) fn read_notifications(&mut self, host: &mut Host) {
        for _ in 0..MOST_MESSAGES {
            let Some((sender, text)) = self.notify.as_ref().and_then(NotifySocket::receive) else { return };
            if sender.is_some_and(|sender| self.may_notify(sender)) {
                let mut fields: Vec<_> = text.lines().filter_map(|line| line.split_once('=')).collect();
                // The commands that READY=1 sets off need the new main process.
                fields.sort_by_key(|(key, _)| *key != "MAINPID");
                fields.into_iter().for_each(|(key, value)| self.notified(host, key, value));
            }
        }
    }

    fn may_notify(&self, sender: UCred) -> bool {
        let pid = sender.pid.as_raw_pid();
        if self.main.as_ref().is_some_and(|main| main.process.pid == pid) {
            return true;
        }
        // A tool that sends one message may be gone before it is read. Then its user is all there is to go by.
        let own_user =
            self.plan.setting.credentials.as_ref().map_or(rustix::process::geteuid().as_raw(), |user| user.uid);
        self.plan.daemon.notify_access == NotifyAccess::All
            && (Process::find(pid).is_some_and(Process::is_our_descendant)
                || (Process::find(pid).is_none() && sender.uid.as_raw() == own_user))
    }

    fn notified(&mut self, host: &mut Host, key: &str, value: &str) {
        let is_watched = (State::StartPost..=State::Reload).contains(&self.state);
        match (key, value, value.parse::<u64>()) {
            ("READY", "1", _) if self.state == State::Start && self.plan.daemon.kind == DaemonKind::Notify => {
                self.start_post(host);
            }
            ("STOPPING", "1", _) if self.state == State::Running => self.set_state(State::StopSignal),
            ("WATCHDOG", "1", _) if is_watched => self.feed_watchdog(),
            ("WATCHDOG", "trigger", _) if is_watched => self.abort("said WATCHDOG=trigger".to_owned()),
            ("WATCHDOG_USEC", _, Ok(microseconds)) => {
                self.plan.daemon.watchdog = Span(microseconds.div_ceil(1000));
                if is_watched {
                    self.feed_watchdog();
                }
            }
            ("EXTEND_TIMEOUT_USEC", _, Ok(microseconds)) => {
                let wanted = Uptime::now() + Duration::from_micros(microseconds);
                self.times_out = self.times_out.map(|limit| limit.max(wanted));
            }
            ("MAINPID", ..) if (State::Start..=State::Reload).contains(&self.state) => {
                if let Some(process) = value.parse().ok().and_then(Process::find) {
                    self.set_main(host, process);
                }
            }
            _ => {}
        }
    }
}
