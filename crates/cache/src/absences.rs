//! The names that an action looked for in vain, which are most of what it depends on.
//!
//! A compiler tries each header in each folder. So a name is kept once, and a folder has a bit for it.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;
use rustix::fs::CWD;
use serde::{Deserialize, Serialize};
use warpcc_exec::sys::volume::{Kind, Volume};

use crate::encoded::whole;
use crate::files::{Found, StatCache};
use crate::stamp::Stamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Absences {
    /// Joined by slashes.
    #[serde(with = "whole")]
    pub names: OsString,
    pub folders: Vec<Lacking>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lacking {
    #[serde(with = "whole")]
    pub path: OsString,
    /// An equal stamp proves all of the names absent without a look at each.
    pub stamp: Option<Stamp>,
    pub bits: Vec<u64>,
}

impl Lacking {
    pub fn add(&mut self, name: usize) {
        self.bits.resize(self.bits.len().max(name / 64 + 1), 0);
        self.bits[name / 64] |= 1 << (name % 64);
    }

    pub fn remove(&mut self, name: usize) {
        self.bits[name / 64] &= !(1 << (name % 64));
    }

    pub fn lacks(&self, name: usize) -> bool {
        self.bits.get(name / 64).is_some_and(|word| word & (1 << (name % 64)) != 0)
    }
}

/// Says whether names are in one folder, from a listing once that is the cheaper way.
pub struct Lookups {
    folder: PathBuf,
    until_listing: u64,
    listing: Option<HashSet<u64, FxBuildHasher>>,
}

impl Lookups {
    pub fn new(folder: PathBuf, stamp: &Stamp) -> Self {
        Self { folder, until_listing: 24 + stamp.size / 512, listing: None }
    }

    pub fn look(&mut self, name: &OsStr) -> Found {
        self.until_listing = self.until_listing.wrapping_sub(1);
        if self.until_listing == 0 {
            self.listing = self.list();
        }
        // Some file systems hide names such as `.zfs`, and some ignore case by Unicode's rules.
        let is_plain = name.is_ascii() && !name.as_bytes().starts_with(b".");
        match &self.listing {
            Some(listing) if is_plain && !listing.contains(&fold(name)) => Found::Absent,
            _ => Found::at(&self.folder.join(name)),
        }
    }

    fn list(&self) -> Option<HashSet<u64, FxBuildHasher>> {
        let (_, stamp) = Stamp::take(CWD, &self.folder)?;
        (Volume::of(stamp.inode.0, CWD, &self.folder).kind != Kind::Unknown).then_some(())?;
        let entries = fs::read_dir(&self.folder).ok()?;
        entries.map(|entry| Some(fold(&entry.ok()?.file_name()))).collect()
    }
}

/// FNV-1a without regard to case. Two names with one value only cost a look.
fn fold(name: &OsStr) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(byte | 0x20)).wrapping_mul(0x100_0000_01b3);
    name.as_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

impl Absences {
    /// The first name that has appeared.
    pub fn first_present(
        &self,
        stat_cache: &mut StatCache,
        cwd: &Path,
    ) -> Option<(PathBuf, Found)> {
        self.folders.iter().find_map(|folder| {
            let stamp = match stat_cache.look(&folder.path, cwd) {
                Found::Folder(stamp) if Some(stamp) != folder.stamp => stamp,
                // If it is no folder now, the dependency about the folder itself says whether that matters.
                _ => return None,
            };
            let names = self.names.as_bytes().split(|&byte| byte == b'/').enumerate();
            let mut names = names.filter(|&(index, _)| folder.lacks(index));
            let mut lookups = Lookups::new(cwd.join(&folder.path), &stamp);
            names.find_map(|(_, name)| {
                let name = OsStr::from_bytes(name);
                let found = Some(lookups.look(name)).filter(|found| *found != Found::Absent)?;
                Some((Path::new(&folder.path).join(name), found))
            })
        })
    }
}
