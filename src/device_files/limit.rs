//! Bounds the work that a small, highly compressed input can cause.

use std::cell::Cell;

use warpcc_driver::Result;

use super::location::Location;

/// What one input may expand to in all: this much, and `EXPANSION_RATIO` times its own size.
const EXPANSION_ALLOWANCE: u64 = 2 << 30;
const EXPANSION_RATIO: u64 = 250;

pub struct Budget(Cell<u64>);

impl Budget {
    pub fn for_size(size: usize) -> Self {
        let allowed = (size as u64).saturating_mul(EXPANSION_RATIO);
        Self(Cell::new(allowed.saturating_add(EXPANSION_ALLOWANCE)))
    }

    pub fn spend(&self, size: u64, location: &Location<'_>, offset: u64) -> Result<()> {
        let left = self.0.get().checked_sub(size).ok_or_else(|| {
            location.error(format!(
                "the file expands past the limit of 2 GiB plus {EXPANSION_RATIO} times its size \
                 (at offset {offset:#x})"
            ))
        })?;
        self.0.set(left);
        Ok(())
    }
}
