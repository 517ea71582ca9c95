//! The agent's side: starting supervisors, and finding them again.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            net::{UnixListener, UnixStream as BlockingStream},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sendmsg, socketpair,
};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::UnixStream,
    sync::Mutex,
};

use super::{
    helper,
    message::{Notice, Order, Plan, line},
};

/// Starts supervisors through the helper, which it starts when it is first needed.
#[derive(Default)]
pub(crate) struct Launcher {
    helper: Mutex<Option<UnixStream>>,
}

impl Launcher {
    /// The listener is made here and travels with the request. So from now on, until the supervisor has exited or
    /// the request is lost, another agent can connect, and will not start the run a second time.
    pub async fn launch(&self, plan: &Plan) -> io::Result<Supervised> {
        let journal = plan.journal.as_deref().ok_or(io::ErrorKind::InvalidInput)?;
        let listener = at_socket(journal, |path| {
            fs::remove_file(path).ok();
            UnixListener::bind(path)
        })?;
        self.start(plan, vec![listener.into()]).await
    }

    /// For a run that ends when the result is dropped.
    pub async fn launch_with(&self, plan: &Plan, standard: [OwnedFd; 3]) -> io::Result<Supervised> {
        self.start(plan, standard.into()).await
    }

    async fn start(&self, plan: &Plan, mut descriptors: Vec<OwnedFd>) -> io::Result<Supervised> {
        let (mut ours, theirs) = socket_pair(SocketType::STREAM)?;
        descriptors.insert(0, theirs);
        self.request(&line(&plan.cgroup.as_ref().map(|(cgroup, _)| cgroup)), descriptors).await?;
        ours.write_all(&line(plan)).await?;
        Ok(Supervised::new(plan.journal.clone(), Some(ours)))
    }

    async fn request(&self, text: &[u8], descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut helper = self.helper.lock().await;
        if let Some(socket) = &*helper
            && send_descriptors(socket, text, &descriptors).await.is_ok()
        {
            return Ok(());
        }
        send_descriptors(helper.insert(start_helper()?), text, &descriptors).await
    }
}

fn start_helper() -> io::Result<UnixStream> {
    let (ours, theirs) = socket_pair(SocketType::SEQPACKET)?;
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0(std::ffi::OsStr::from_bytes(helper::NAME.to_bytes())).env_clear().current_dir("/");
    command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
    // The runtime reaps it if it dies.
    tokio::process::Command::from(command).spawn()?;
    Ok(ours)
}

fn socket_pair(kind: SocketType) -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    Ok((UnixStream::from_std(ours.into())?, theirs))
}

async fn send_descriptors(socket: &UnixStream, text: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let send = || {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(helper::MOST_DESCRIPTORS))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
        Ok(sendmsg(socket, &[IoSlice::new(text)], &mut ancillary, SendFlags::NOSIGNAL)?)
    };
    socket.async_io(Interest::WRITABLE, send).await.map(drop)
}

/// Gives the socket beside a journal a path that is short, however long the data folder's is.
fn at_socket<T>(journal: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let (folder, name) = journal.parent().zip(journal.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = File::open(folder)?;
    act(Path::new(&format!("/proc/self/fd/{}/{}.socket", folder.as_raw_fd(), name.display())))
}

/// One run, whether its supervisor lives or has only left its journal.
pub(crate) struct Supervised {
    journal: Option<PathBuf>,
    stream: Option<UnixStream>,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    notices: VecDeque<Notice>,
    /// How many notices were received, and how many of them this connection has yet to repeat.
    received: usize,
    repeats: usize,
    is_gone: bool,
}

impl Supervised {
    pub fn adopt(journal: PathBuf) -> Self {
        Self::new(Some(journal), None)
    }

    fn new(journal: Option<PathBuf>, stream: Option<UnixStream>) -> Self {
        let (inbox, outbox, notices) = Default::default();
        Self { journal, stream, inbox, outbox, notices, received: 0, repeats: 0, is_gone: false }
    }

    /// Removes the journal and the socket of a run that is over.
    pub fn forget(journal: &Path) {
        fs::remove_file(journal).ok();
        at_socket(journal, |path| fs::remove_file(path)).ok();
    }

    /// Whether the run has had any effect. If not, it never will.
    pub async fn has_begun(&mut self) -> bool {
        self.fill().await;
        self.received > 0
    }

    /// It is sent while [`next`](Self::next) is awaited.
    pub fn order(&mut self, order: &Order) {
        self.outbox.extend(line(order));
    }

    /// Whether another notice is already here.
    pub fn has_more(&self) -> bool {
        !self.notices.is_empty()
    }

    /// Every notice from the first, and then none: the supervisor is gone. It can be cancelled.
    pub async fn next(&mut self) -> Option<Notice> {
        self.fill().await;
        self.notices.pop_front()
    }

    async fn fill(&mut self) {
        while self.notices.is_empty() && !self.is_gone {
            if self.stream.is_none() {
                self.connect().await;
            } else if self.exchange().await.is_err() {
                self.stream = None;
            }
        }
    }

    async fn exchange(&mut self) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        let sends = self.received > 0 && !self.outbox.is_empty();
        let ready =
            stream.ready(if sends { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE }).await?;
        if sends && ready.is_writable() {
            match stream.try_write(&self.outbox) {
                Ok(length) => drop(self.outbox.drain(..length)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(_) => self.outbox.clear(),
            }
        }
        let mut buffer = [0; 1024];
        match stream.try_read(&mut buffer) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.take_in(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn connect(&mut self) {
        (self.inbox, self.repeats) = (Vec::new(), self.received);
        let Some(journal) = self.journal.clone() else {
            self.is_gone = true;
            return;
        };
        let connected = at_socket(&journal, |path| BlockingStream::connect(path))
            .and_then(|stream| stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream)));
        match connected {
            Ok(stream) => self.stream = Some(stream),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
                self.take_in(&fs::read(journal).unwrap_or_default());
                self.is_gone = true;
            }
            // Being out of descriptors says nothing about the supervisor.
            Err(error) => {
                tracing::warn!("cannot reach the supervisor of {}: {error}", journal.display());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    fn take_in(&mut self, bytes: &[u8]) {
        self.inbox.extend(bytes);
        let complete = self.inbox.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let rest = self.inbox.split_off(complete);
        for notice in
            std::mem::replace(&mut self.inbox, rest).split(|byte| *byte == b'\n').flat_map(serde_json::from_slice)
        {
            if self.repeats > 0 {
                self.repeats -= 1;
            } else {
                self.received += 1;
                self.notices.push_back(notice);
            }
        }
    }
}
