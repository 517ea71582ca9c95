//! Appends to one stream's files, and rotates them.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
};

use berth_domain::{Timestamp, protocol::OutputStream, spec::LogRotation};

use super::{LogPlace, Mark, Series};
use crate::linux::clock::wall_time;

pub(crate) struct LogWriter {
    series: Series,
    pub rotation: LogRotation,
    /// Opened at the first output.
    current: Option<Part>,
}

struct Part {
    number: u64,
    data: File,
    index: File,
    size: u64,
    marks: u64,
    last_time: Timestamp,
}

impl LogWriter {
    pub fn new(place: &LogPlace, stream: OutputStream, rotation: &LogRotation) -> Self {
        Self { series: Series::new(place, stream), rotation: rotation.clone(), current: None }
    }

    /// What cannot be stored is dropped: a full disk must not stop the task.
    pub fn write(&mut self, bytes: &[u8]) {
        if !self.rotation.disabled && self.append(bytes, wall_time()).is_err() {
            self.current = None;
        }
    }

    pub(super) fn append(&mut self, mut bytes: &[u8], time: Timestamp) -> io::Result<()> {
        let limit = u64::from(self.rotation.max_file_size.max(1)) << 20;
        while !bytes.is_empty() {
            let mut part = match self.current.take() {
                Some(part) => part,
                None => self.open(self.series.numbers().pop().unwrap_or(0))?,
            };
            let room = if part.marks * Mark::BYTES < limit { limit.saturating_sub(part.size) as usize } else { 0 };
            // A file ends with a whole line if it can.
            let fitting = match bytes.get(..room).filter(|_| bytes.len() > room) {
                Some(start) => start.iter().rposition(|byte| *byte == b'\n').map_or(room, |end| end + 1),
                None => bytes.len(),
            };
            part.append(&bytes[..fitting], time)?;
            bytes = &bytes[fitting..];
            self.current = Some(if bytes.is_empty() { part } else { self.open(part.number + 1)? });
        }
        Ok(())
    }

    fn open(&self, number: u64) -> io::Result<Part> {
        let kept = u64::from(self.rotation.max_files.max(1));
        for old in self.series.numbers().into_iter().filter(|old| old + kept <= number) {
            fs::remove_file(self.series.data(old)).ok();
            fs::remove_file(self.series.index(old)).ok();
        }
        let mut options = File::options();
        options.create(true).write(true).mode(0o644).custom_flags(libc::O_NOFOLLOW);
        let index = options.open(self.series.index(number))?;
        let data = options.append(true).open(self.series.data(number))?;
        let (size, marks) = (data.metadata()?.len(), index.metadata()?.len() / Mark::BYTES);
        Ok(Part { number, data, index, size, marks, last_time: Timestamp(0) })
    }
}

impl Part {
    fn append(&mut self, bytes: &[u8], time: Timestamp) -> io::Result<()> {
        if time != self.last_time && !bytes.is_empty() {
            self.index
                .write_all_at(Mark { offset: self.size, time }.encode().as_flattened(), self.marks * Mark::BYTES)?;
            (self.marks, self.last_time) = (self.marks + 1, time);
        }
        self.size += bytes.len() as u64;
        self.data.write_all(bytes)
    }
}
