//! What an action must have before it starts: a core, memory and one of make's tokens.

mod confinement;
mod costs;
mod machine;
mod tokens;

use std::fs::File;
use std::io;

pub use costs::Costs;
pub use machine::MachineBudget;
pub use tokens::Tokens;

use crate::Settings;
use crate::sys::locks;

/// Set for every child. A warpcc that an action starts lives on that action's share.
pub const NESTED: &str = "WARPCC_IN_JOB";

/// The memory to ask for in order to run with nothing else.
pub const ALONE: u64 = u64::MAX;

/// A running action's part of the budget.
pub struct Share(pub usize);

pub trait Budget {
    /// A core and this much memory, or else a place in the queue.
    fn request(&mut self, memory: u64) -> Option<Share>;

    /// A share although this process has every core, provided that no other wants one.
    fn request_beyond_cores(&mut self, memory: u64) -> Option<Share>;

    /// A core that nobody has or waits for. Later requests may have it too, so that a long action
    /// which need not run here holds up none that must.
    fn request_idle(&mut self, memory: u64) -> Option<Share>;

    fn release(&mut self, share: Share);

    fn leave_queue(&mut self);

    /// From now on, calls `wake` whenever a share is released. A killed process notifies nobody, so
    /// the caller must also ask again now and then.
    fn listen(&self, wake: Box<dyn Fn() + Send>);
}

/// A file that this user's processes meet at, or failing that, one of this process's own.
fn shared_file(settings: &Settings, name: &str) -> io::Result<File> {
    let nested = settings.env.contains_key(std::ffi::OsStr::new(NESTED));
    let folder = settings.budget_dir.as_ref();
    let folder = folder.filter(|folder| !nested && locks::private_folder(folder).is_ok());
    folder.and_then(|folder| locks::open(&folder.join(name)).ok()).map_or_else(locks::anonymous, Ok)
}

fn words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
}
