//! Reading a task's output, and running a command inside a task.

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    spec::{settings, words},
};

settings! {
    pub struct OutputQuery {
        pub stream: OutputStream,
        /// Goes on until the task has ended for good.
        pub follow: bool,
        pub since: Option<Timestamp>,
        /// Begins this many lines before the end of each stream.
        pub tail: Option<u32>,
        /// One [`OutputLine`] to a line, in place of the bytes as they were written.
        pub json: bool,
    }
}

words! {
    pub enum OutputStream {
        Stdout = "stdout",
        Stderr = "stderr",
        Both = "both",
    }
}

/// A line that a task printed. One of more than 64 KiB comes in several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutputLine {
    pub time: Timestamp,
    pub stream: OutputStream,
    /// The number of the stream's file, and the byte in it, at which the line begins. Together they only rise.
    pub file: u64,
    pub offset: u64,
    /// Without its line break. Invalid UTF-8 is replaced.
    pub text: String,
}

settings! {
    pub struct ExecRequest {
        pub command: Vec<String> = Vec::new(),
        /// None: the command gets pipes.
        pub terminal: Option<TerminalSize>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// The end of the input closes the command's standard input, as `close` does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecInput {
    Stdin(#[serde(with = "as_hex")] Vec<u8>),
    Resize(TerminalSize),
    Close,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecOutput {
    Stdout(#[serde(with = "as_hex")] Vec<u8>),
    Stderr(#[serde(with = "as_hex")] Vec<u8>),
    /// Why the rest of the input was left out.
    Error(String),
    /// The last. As in a shell, 128 plus its number stands for a signal.
    Exit(i32),
}

mod as_hex {
    use serde::{Deserializer, Serializer};

    use crate::name::parse_text;

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        parse_text(deserializer, "bytes as hex digits", |text| hex::decode(text).map_err(|fault| fault.to_string()))
    }
}
