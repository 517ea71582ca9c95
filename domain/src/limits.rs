//! The limits that belong to no one module. `docs/limits.md` lists them all.

/// A file or a request body.
pub const BODY_BYTES: usize = 4 << 20;
/// Blocks, brackets or JSON values inside each other.
pub const NESTING: usize = 64;
pub const NAME_BYTES: usize = 256;
/// Allocations of one job.
pub const COUNT: u32 = 100_000;
/// Jobs that one `StartJobs` starts.
pub const STARTS: usize = 1000;
/// One record: half of what a Kafka message may hold.
pub const RECORD_BYTES: usize = 8 << 20;
/// A job's spec as JSON, so that it fits in a record with the events that follow from it.
pub(crate) const SPEC_BYTES: usize = 5 << 20;
pub const PAYLOAD_BYTES: usize = 16 << 10;
/// The keys and values of one variable.
pub const VARIABLE_BYTES: usize = 256 << 10;
/// Idempotency keys that are remembered at once.
pub(crate) const RECEIPTS: usize = 100_000;
