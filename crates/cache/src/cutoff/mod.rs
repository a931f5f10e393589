//! Early cutoff. A costly action leaves a note of its version. When another version turns up, a probe
//! runs the front end alone, and if its IR is that of an earlier version, that one's code is used again.

mod cutter;
mod probes;
mod version;

pub use cutter::Recorded;
pub use probes::Probes;
