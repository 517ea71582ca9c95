//! The process that forks supervisors. It is small and has one thread, so a fork is cheap and safe.
//!
//! It stays until the agent and all its supervisors are gone, and kills what a killed supervisor leaves behind.

use std::{
    collections::BTreeMap,
    ffi::CStr,
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::fd::OwnedFd,
};

use rustix::{
    io::Errno,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    stdio,
};

use crate::linux::{
    cgroup::Cgroup,
    close_from,
    process::{self, Exit},
    signal,
    waiter::{Waiter, readable},
};

/// Its `argv[0]`, which supervisors keep.
pub(crate) const NAME: &CStr = c"berth-supervisor";
/// A connection, with a listener or three standard descriptors.
pub(super) const MOST_DESCRIPTORS: usize = 4;

/// A path, and a little JSON around it.
const LONGEST_REQUEST: usize = 2 * libc::PATH_MAX as usize;

/// Requests come on standard input, a packet each: the descriptors, and the supervisor's cgroup as JSON.
pub(crate) fn serve() -> io::Result<()> {
    close_from(3);
    rustix::process::setsid()?;
    rustix::thread::set_name(NAME)?;
    process::become_subreaper()?;
    // Tasks must not inherit what the agent's caller ignored.
    (1..=libc::SIGRTMAX()).for_each(signal::restore_default);
    signal::ignore(libc::SIGPIPE);
    signal::ignore(libc::SIGXFSZ);
    let waiter = Waiter::new()?;
    let requests = stdio::stdin();
    let (mut supervisors, mut agent_lives, mut has_strays) = (BTreeMap::new(), true, false);
    while agent_lives || process::has_children() {
        waiter.wait(agent_lives.then(|| readable(&requests)).into_iter().collect(), None);
        while agent_lives {
            match receive() {
                Ok(Some((descriptors, cgroup))) => {
                    supervisors.extend(process::fork(|| become_supervisor(descriptors)).map(|pid| (pid, cgroup)));
                }
                Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(None) | Err(_) => agent_lives = false,
            }
        }
        while let Some((pid, exit)) = process::reap() {
            if let Some(cgroup) = supervisors.remove(&pid).filter(|_| exit != Exit::Code(0)) {
                cgroup.inspect(Cgroup::remove);
                has_strays = true;
            }
        }
        if has_strays {
            let mut strays = process::children(process::own_pid());
            strays.retain(|child| !supervisors.contains_key(&child.pid));
            has_strays = !strays.is_empty();
            process::signal_trees(strays, libc::SIGKILL);
        }
    }
    Ok(())
}

fn become_supervisor(mut descriptors: Vec<OwnedFd>) -> i32 {
    if !descriptors.is_empty() && stdio::dup2_stdin(stdio::stdout()).is_ok() {
        super::supervise(descriptors.remove(0), descriptors);
    }
    0
}

type Request = (Vec<OwnedFd>, Option<Cgroup>);

/// None when the agent is gone.
fn receive() -> Result<Option<Request>, Errno> {
    let mut cgroup = [0; LONGEST_REQUEST];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let received = recvmsg(stdio::stdin(), &mut [IoSliceMut::new(&mut cgroup)], &mut ancillary, flags)?;
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    Ok((received.bytes > 0).then(|| (descriptors, serde_json::from_slice(&cgroup[..received.bytes]).ok())))
}
