//! Everything that is particular to Linux, and all of the engine's unsafe code.

mod calls;
pub mod child;
pub mod files;
pub mod follow;
pub mod heap;
pub mod jobserver;
pub mod lock_file;
pub mod locks;
pub mod notifier;
pub mod owner;
mod preload;
pub mod procfs;
pub mod resolver;
pub mod root;
mod seccomp;
pub mod signals;
pub mod support;
mod tracee;
pub mod tracer;
pub mod volume;
