//! The team cache, against real servers on loopback. A machine is a local cache of its own.

mod faults;
mod sharing;
mod stores;
mod team;
