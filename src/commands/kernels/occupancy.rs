//! The share of a multiprocessor's warps that a kernel can keep resident.

use serde::Serialize;

use crate::kernel_list::Kernel;

const WARP: u64 = 32;
const LARGEST_BLOCK: u64 = 1024;
const REGISTERS: u64 = 64 * 1024;
const REGISTER_UNIT: u64 = 256;

/// Archs, then one multiprocessor's warps, blocks and KiB of shared memory, from libcu++'s
/// `cuda::arch_traits`. The rules below are those of the toolkit's `cuda_occupancy.h`.
const MULTIPROCESSORS: &[(&[u32], u64, u64, u64)] = &[
    (&[50, 53, 60, 62], 64, 32, 64),
    (&[52, 61, 70, 72], 64, 32, 96),
    (&[75], 32, 16, 64),
    (&[80], 64, 32, 164),
    (&[86, 88], 48, 16, 100),
    (&[87], 48, 16, 164),
    (&[89, 120, 121], 48, 24, 100),
    (&[90, 100, 103], 64, 32, 228),
    (&[101, 110], 48, 24, 228),
    (&[107], 32, 16, 228),
];

/// What only the launch decides.
#[derive(Clone, Copy, clap::Args)]
pub struct Launch {
    /// Give occupancy for blocks of this size, not for the launch bounds or else the best size
    #[arg(long, value_name = "THREADS", value_parser = clap::value_parser!(u64).range(1..=LARGEST_BLOCK))]
    block: Option<u64>,
    /// Count this much dynamic shared memory for each block
    #[arg(long, value_name = "BYTES", default_value_t = 0, hide_default_value = true)]
    dynamic_shared: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Occupancy {
    pub percent: u64,
    pub warps: u64,
    pub block: u64,
    /// `None` at full occupancy.
    pub limited_by: Option<&'static str>,
}

impl Launch {
    /// `None` for an arch that is newer than the table.
    pub fn occupancy(self, kernel: &Kernel) -> Option<Occupancy> {
        let arch = kernel.arch.number;
        let &(_, most_warps, most_blocks, shared_kib) =
            MULTIPROCESSORS.iter().find(|row| row.0.contains(&arch))?;
        let (reserved, shared_unit) = if arch >= 80 { (1024, 128) } else { (0, 256) };
        let shared = kernel.shared.min(u32::MAX.into()) + u64::from(self.dynamic_shared) + reserved;
        let by_shared = (shared_kib * 1024).checked_div(shared.next_multiple_of(shared_unit));
        // A warp's registers all come from one scheduler's share.
        let schedulers = if arch == 60 { 2 } else { 4 };
        let per_warp = (kernel.registers.max(1) * WARP).next_multiple_of(REGISTER_UNIT);
        let warps_by_registers = REGISTERS / schedulers / per_warp * schedulers;

        let with_block = |block: u64| {
            let warps = block.div_ceil(WARP);
            let is_allowed = kernel.max_threads.is_none_or(|bound| block <= bound);
            let limits = [
                (if is_allowed { u64::MAX } else { 0 }, "launch bounds"),
                ((most_warps / warps).min(most_blocks), "block size"),
                (warps_by_registers / warps, "registers"),
                (by_shared.unwrap_or(u64::MAX), "shared"),
            ];
            let (blocks, limit) = limits.into_iter().min_by_key(|limit| limit.0)?;
            let warps = blocks * warps;
            let limited_by = (warps < most_warps).then_some(limit);
            Some(Occupancy {
                percent: (warps * 100 + most_warps / 2) / most_warps,
                warps,
                block,
                limited_by,
            })
        };
        match self.block.or(kernel.max_threads) {
            Some(block) => with_block(block),
            None => {
                let sizes = (1..=LARGEST_BLOCK / WARP).rev().map(|warps| warps * WARP);
                // Of equally good sizes, one that a resource limits says more than one that fits badly.
                sizes
                    .filter_map(with_block)
                    .max_by_key(|it| (it.warps, it.limited_by != Some("block size")))
            }
        }
    }
}
