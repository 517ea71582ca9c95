//! Carries what processes print into their log files.

use std::{io, mem::MaybeUninit, os::fd::OwnedFd};

use berth_domain::{protocol::OutputStream, spec::LogRotation};
use rustix::{
    event::PollFd,
    fs::{Mode, OFlags},
    pipe::{PipeFlags, pipe_with},
};

use super::message::Output;
use crate::{linux::waiter::readable, output::LogWriter};

const CHUNK: usize = 64 << 10;
/// The most that a pipe can be made to hold without privileges.
const LARGEST_PIPE: usize = 1 << 20;

pub(super) struct Capture {
    /// What a process gets as its descriptors 0, 1 and 2.
    pub standard: Vec<OwnedFd>,
    pub terminal: bool,
    pipes: Vec<(OwnedFd, LogWriter)>,
}

impl Capture {
    pub fn new(output: Output, passed: &mut Vec<OwnedFd>) -> io::Result<Self> {
        let (place, rotation, merged) = match output {
            Output::Passed { terminal } => {
                return Ok(Self { standard: std::mem::take(passed), terminal, pipes: Vec::new() });
            }
            Output::Log { place, rotation, merged } => (place, rotation, merged),
        };
        let mut standard = vec![std::fs::File::open("/dev/null")?.into()];
        let mut pipes = Vec::new();
        for stream in [OutputStream::Stdout, OutputStream::Stderr] {
            if merged && stream == OutputStream::Stderr {
                standard.push(OwnedFd::try_clone(&standard[1])?);
                break;
            }
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
            // So that a task with another user can open /dev/stdout.
            rustix::fs::fchmod(&writer, Mode::from_raw_mode(0o622))?;
            standard.push(writer);
            pipes.push((reader, LogWriter::new(&place, stream, &rotation)));
        }
        Ok(Self { standard, terminal: false, pipes })
    }

    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.pipes.iter().map(|(pipe, _)| readable(pipe))
    }

    /// Moves one chunk of each stream, so that a flood delays nothing else. Returns whether there was any.
    pub fn pump(&mut self) -> bool {
        let mut buffer = Box::<[u8]>::new_uninit_slice(CHUNK);
        let mut moved = false;
        for (pipe, log) in &mut self.pipes {
            if let Ok((bytes, _)) = rustix::io::read::<_, &mut [MaybeUninit<u8>]>(&*pipe, &mut buffer) {
                log.write(bytes);
                moved = true;
            }
        }
        moved
    }

    pub fn drain(&mut self) {
        for _ in 0..LARGEST_PIPE / CHUNK {
            if !self.pump() {
                break;
            }
        }
    }

    /// For output that does not come through the pipes.
    pub fn write(&mut self, stream: OutputStream, bytes: &[u8]) {
        if let Some((_, log)) = self.pipes.get_mut(usize::from(stream == OutputStream::Stderr)) {
            log.write(bytes);
        }
    }

    pub fn rotate_by(&mut self, rotation: &LogRotation) {
        for (_, log) in &mut self.pipes {
            log.rotation = rotation.clone();
        }
    }
}
