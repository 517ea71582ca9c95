//! Reads one stream's files in order, across rotations.

use std::{
    fs::File,
    os::unix::fs::{FileExt, OpenOptionsExt},
};

use berth_domain::{Timestamp, protocol::OutputStream};

use super::{LogPlace, Mark, Series};

pub(super) const CHUNK: u64 = 64 << 10;

pub(super) struct Cursor {
    series: Series,
    since: Timestamp,
    part: Option<Part>,
    /// What came before `since` ends within a line.
    pub began_mid_line: bool,
}

/// Bytes that came at one time.
#[derive(Default)]
pub(super) struct Piece {
    pub time: Timestamp,
    pub file: u64,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

struct Part {
    number: u64,
    data: File,
    index: Option<File>,
    offset: u64,
    /// The number of the first mark after `offset`.
    next_mark: u64,
    time: Timestamp,
}

impl Cursor {
    pub fn new(place: &LogPlace, stream: OutputStream, since: Option<Timestamp>, tail: Option<u32>) -> Self {
        let series = Series::new(place, stream);
        let part = tail.and_then(|lines| find_tail(&series, lines));
        let mut cursor = Self { series, since: since.unwrap_or_default(), part, began_mid_line: false };
        cursor.part.iter_mut().for_each(|part| part.seek(cursor.since));
        cursor
    }

    /// None if there is nothing for now.
    pub fn next(&mut self) -> Option<Piece> {
        loop {
            if let Some(piece) = self.part.as_mut().and_then(|part| part.next(self.since, &mut self.began_mid_line)) {
                return Some(piece);
            }
            let is_later = |number: &u64| self.part.as_ref().is_none_or(|part| *number > part.number);
            let mut later = self
                .series
                .numbers()
                .into_iter()
                .filter(is_later)
                .find_map(|number| Part::open(&self.series, number))?;
            // The file before may have got its last bytes since it was read.
            if let Some(piece) = self.part.as_mut().and_then(|part| part.next(self.since, &mut self.began_mid_line)) {
                return Some(piece);
            }
            later.seek(self.since);
            self.part = Some(later);
        }
    }
}

impl Part {
    fn open(series: &Series, number: u64) -> Option<Self> {
        let open = |path| File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path).ok();
        let (index, data) = (open(series.index(number)), open(series.data(number))?);
        Some(Self { number, data, index, offset: 0, next_mark: 0, time: Timestamp(0) })
    }

    fn size(&self) -> u64 {
        self.data.metadata().map_or(0, |metadata| metadata.len())
    }

    fn mark(&self, number: u64) -> Option<Mark> {
        let mut words = [[0; 8]; 2];
        self.index.as_ref()?.read_exact_at(words.as_flattened_mut(), number * Mark::BYTES).ok()?;
        Some(Mark::decode(words))
    }

    /// Skips to the last mark that is behind the offset or before `since`.
    fn seek(&mut self, since: Timestamp) {
        let size = self.index.as_ref().and_then(|index| index.metadata().ok()).map_or(0, |metadata| metadata.len());
        let (mut low, mut high) = (0, size / Mark::BYTES);
        while low < high {
            let middle = low.midpoint(high);
            match self.mark(middle).filter(|mark| mark.offset <= self.offset || mark.time < since) {
                Some(mark) => (low, self.offset, self.time) = (middle + 1, self.offset.max(mark.offset), mark.time),
                None => high = middle,
            }
        }
        self.next_mark = low;
    }

    fn next(&mut self, since: Timestamp, mid_line: &mut bool) -> Option<Piece> {
        // The size is taken first: every byte below it has its mark by then.
        let size = self.size();
        while self.offset < size {
            let end = match self.mark(self.next_mark) {
                Some(mark) if mark.offset <= self.offset => {
                    (self.time, self.next_mark) = (mark.time, self.next_mark + 1);
                    continue;
                }
                next => next.map_or(size, |mark| mark.offset.min(size)),
            };
            if self.time < since {
                (self.offset, *mid_line) = (end, self.read(end - 1, end)? != b"\n");
                continue;
            }
            let (offset, bytes) = (self.offset, self.read(self.offset, end.min(self.offset + CHUNK))?);
            self.offset += bytes.len() as u64;
            return Some(Piece { time: self.time, file: self.number, offset, bytes });
        }
        None
    }

    fn read(&self, start: u64, end: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (end - start) as usize];
        self.data.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
    }
}

/// Where the last `lines` begin. None if that is the very start.
fn find_tail(series: &Series, lines: u32) -> Option<Part> {
    let (mut missing, mut is_last_byte) = (lines, true);
    for mut part in series.numbers().into_iter().rev().filter_map(|number| Part::open(series, number)) {
        part.offset = part.size();
        if lines == 0 {
            return Some(part);
        }
        while part.offset > 0 {
            for byte in part.read(part.offset.saturating_sub(CHUNK), part.offset)?.into_iter().rev() {
                missing -= u32::from(!std::mem::take(&mut is_last_byte) && byte == b'\n');
                if missing == 0 {
                    return Some(part);
                }
                part.offset -= 1;
            }
        }
    }
    None
}

/// The end of standard output.
pub(crate) fn last_bytes(place: &LogPlace, most: u64) -> Vec<u8> {
    let series = Series::new(place, OutputStream::Stdout);
    let mut bytes = Vec::new();
    for part in series.numbers().into_iter().rev().filter_map(|number| Part::open(&series, number)) {
        let size = part.size();
        bytes.splice(..0, part.read(size.saturating_sub(most - bytes.len() as u64), size).unwrap_or_default());
    }
    bytes
}

#[cfg(test)]
mod tests {
    use berth_domain::{
        protocol::{OutputLine, OutputQuery},
        spec::LogRotation,
    };
    use futures_util::StreamExt;

    use super::*;
    use crate::output::LogWriter;

    /// Writes each piece at the time that is its place in the list, from 1.
    fn written(max_files: u32, pieces: &[&str]) -> (tempfile::TempDir, LogPlace) {
        let folder = tempfile::tempdir().unwrap();
        let place = LogPlace { folder: folder.path().to_owned(), task: "web".to_owned() };
        let rotation = LogRotation { max_files, max_file_size: 1, disabled: false };
        for (piece, time) in pieces.iter().zip(1..) {
            LogWriter::new(&place, OutputStream::Stdout, &rotation).append(piece.as_bytes(), Timestamp(time)).unwrap();
        }
        (folder, place)
    }

    fn read(place: &LogPlace, since: Option<u64>, tail: Option<u32>) -> String {
        let mut cursor = Cursor::new(place, OutputStream::Stdout, since.map(Timestamp), tail);
        String::from_utf8(std::iter::from_fn(|| cursor.next()).flat_map(|piece| piece.bytes).collect()).unwrap()
    }

    #[test]
    fn reading_begins_at_a_time_or_some_lines_before_the_end() {
        let (_folder, place) = written(1, &["one\n", "two\nthree\n", "four\n"]);

        assert_eq!(read(&place, None, None), "one\ntwo\nthree\nfour\n");
        assert_eq!(read(&place, Some(2), None), "two\nthree\nfour\n");
        assert_eq!(read(&place, Some(4), None), "");
        assert_eq!(read(&place, None, Some(2)), "three\nfour\n");
        assert_eq!(read(&place, Some(3), Some(2)), "four\n");
        assert_eq!(read(&place, None, Some(0)), "");
        assert_eq!(read(&place, None, Some(9)), read(&place, None, None));
    }

    #[tokio::test]
    async fn a_line_has_the_time_and_the_place_of_its_first_byte() {
        let (_folder, place) = written(1, &["one\ntw", "o\nthree\n", "four"]);
        let lines = async |since| {
            let query = OutputQuery { since: Some(Timestamp(since)), json: true, ..OutputQuery::default() };
            let chunks = crate::output::read(&place, &query, &Default::default(), Default::default());
            let text = chunks.collect::<Vec<_>>().await.concat();
            let lines = serde_json::Deserializer::from_slice(&text).into_iter::<OutputLine>();
            lines.map(Result::unwrap).map(|line| format!("{} {}", line.offset, line.text)).collect::<Vec<_>>()
        };

        assert_eq!(lines(1).await, ["0 one", "4 two", "8 three", "14 four"]);
        assert_eq!(lines(2).await, ["8 three", "14 four"]);
        assert_eq!(lines(3).await, ["14 four"]);
    }

    #[test]
    fn rotation_keeps_the_newest_files_and_whole_lines() {
        let text: String = (0..400_000).map(|number| format!("line {number}\n")).collect();
        let (_folder, place) = written(2, &[&text]);
        let kept = read(&place, None, None);

        assert_eq!(Series::new(&place, OutputStream::Stdout).numbers(), [3, 4]);
        assert!(kept.starts_with("line ") && text.ends_with(&kept));
        assert!(((1 << 20)..=(2 << 20)).contains(&kept.len()));
        assert_eq!(read(&place, None, Some(60_000)).lines().next(), Some("line 340000"));
        assert_eq!(last_bytes(&place, 7), b"399999\n");
    }
}
