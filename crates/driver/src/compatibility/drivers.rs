//! The driver branches, and what each one accepts.

use std::fmt;

use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, PtxVersion, Release};
use warpcc_toolkit::Version;

struct Branch {
    release: Release,
    number: u32,
    highest_ptx: PtxVersion,
    new_archs: &'static [u32],
}

const fn branch(
    cuda: (u32, u32),
    number: u32,
    ptx: (u16, u16),
    new_archs: &'static [u32],
) -> Branch {
    let release = Release::new(cuda.0, cuda.1);
    Branch { release, number, highest_ptx: PtxVersion::new(ptx.0, ptx.1), new_archs }
}

/// From the release history in the PTX ISA manual.
const BRANCHES: &[Branch] = &[
    branch((11, 0), 450, (7, 0), &[30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80]),
    branch((11, 1), 455, (7, 1), &[86]),
    branch((11, 2), 460, (7, 2), &[]),
    branch((11, 3), 465, (7, 3), &[]),
    branch((11, 4), 470, (7, 4), &[87]),
    branch((11, 5), 495, (7, 5), &[]),
    branch((11, 6), 510, (7, 6), &[]),
    branch((11, 7), 515, (7, 7), &[]),
    branch((11, 8), 520, (7, 8), &[89, 90]),
    branch((12, 0), 525, (8, 0), &[]),
    branch((12, 1), 530, (8, 1), &[]),
    branch((12, 2), 535, (8, 2), &[]),
    branch((12, 3), 545, (8, 3), &[]),
    branch((12, 4), 550, (8, 4), &[]),
    branch((12, 5), 555, (8, 5), &[]),
    branch((12, 6), 560, (8, 5), &[]),
    branch((12, 7), 565, (8, 6), &[100, 101]),
    branch((12, 8), 570, (8, 7), &[120]),
    branch((12, 9), 575, (8, 8), &[103, 121]),
    branch((13, 0), 580, (9, 0), &[88, 110]),
    branch((13, 1), 590, (9, 1), &[]),
    branch((13, 2), 595, (9, 2), &[]),
    branch((13, 3), 610, (9, 3), &[]),
    branch((13, 4), 615, (9, 4), &[107]),
];

/// A branch's drivers take its number or one of the next few.
const BRANCH_WIDTH: u32 = 5;
const FIRST_WITH_ZSTD: Release = Release::new(12, 4);
/// GPUs older than the arch work up to the release, and no further.
const LAST_RELEASES: [(u32, Release); 2] = [(50, Release::new(11, 4)), (75, Release::new(13, 0))];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Driver {
    /// The newest row of the table that is not newer than this driver.
    row: usize,
    beyond: Option<Beyond>,
}

/// How the user named a driver that the table lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Beyond {
    Release(Release),
    Number(u32),
}

impl Driver {
    /// Reads a CUDA version such as `12.8`, or a driver's number such as `570.86.15` or `r570`.
    pub fn parse(text: &str) -> Result<Self> {
        let hint = "give the CUDA version or the driver version that nvidia-smi shows, such as 12.8 or 570.86";
        let version = Version::parse(text.trim().trim_start_matches(['r', 'R']))
            .ok_or_else(|| Error::new(format!("'{text}' is not a driver version")).hint(hint))?;
        let (number, release) = (version.major(), version.release());
        let is_number = number >= 100;
        let row = BRANCHES
            .iter()
            .rposition(|row| if is_number { row.number <= number } else { row.release <= release })
            .ok_or_else(|| {
                Error::new(format!(
                    "driver {text} is older than CUDA 11.0 (r450), the oldest that warpcc knows"
                ))
            })?;
        let (known, is_last) = (&BRANCHES[row], row + 1 == BRANCHES.len());
        let beyond = if is_number {
            (is_last && number >= known.number + BRANCH_WIDTH).then_some(Beyond::Number(number))
        } else {
            (release != known.release).then_some(Beyond::Release(release))
        };
        if beyond.is_some() && !is_last {
            return Err(Error::new(format!("there is no CUDA {release}")).hint(hint));
        }
        Ok(Self { row, beyond })
    }

    /// Every driver of the table, oldest first.
    pub fn known() -> impl DoubleEndedIterator<Item = Self> {
        (0..BRANCHES.len()).map(|row| Self { row, beyond: None })
    }

    pub fn newest_known() -> Self {
        Self { row: BRANCHES.len() - 1, beyond: None }
    }

    pub fn is_beyond_table(self) -> bool {
        self.beyond.is_some()
    }

    pub(super) fn is_release_known(self) -> bool {
        !matches!(self.beyond, Some(Beyond::Number(_)))
    }

    /// The driver's CUDA version, or a lower bound of it.
    pub(super) fn release(self) -> Release {
        match self.beyond {
            Some(Beyond::Release(release)) => release,
            _ => BRANCHES[self.row].release,
        }
    }

    /// A lower bound for a driver beyond the table.
    pub(super) fn highest_ptx(self) -> PtxVersion {
        BRANCHES[self.row].highest_ptx
    }

    pub(super) fn reads_zstd(self) -> bool {
        self.release() >= FIRST_WITH_ZSTD
    }

    pub(super) fn first_for_gpu(gpu: Arch) -> Option<Self> {
        Self::known().find(|driver| BRANCHES[driver.row].new_archs.contains(&gpu.number))
    }

    pub(super) fn first_for_ptx(version: PtxVersion) -> Option<Self> {
        Self::known().find(|driver| driver.highest_ptx() >= version)
    }

    /// `None` while drivers still support the GPU.
    pub(super) fn last_for_gpu(gpu: Arch) -> Option<Self> {
        let (_, last) = LAST_RELEASES.iter().find(|(newer, _)| gpu.number < *newer)?;
        Self::known().find(|driver| driver.release() == *last)
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.beyond {
            Some(Beyond::Release(release)) => write!(f, "{release}"),
            Some(Beyond::Number(number)) => write!(f, "r{number}"),
            None => write!(f, "{} (r{})", self.release(), BRANCHES[self.row].number),
        }
    }
}
