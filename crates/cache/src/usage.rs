//! The cache's size and statistics, and the eviction that keeps it within its limit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warpcc_action::{Digest, Error};
use warpcc_exec::sys::locks::{self, FileLock};

use crate::disk::{Disk, disk_size};
use crate::record::{records, seal, unseal};

const USAGE: &str = "usage";
/// Process images have the room that results leave, and this part of a full cache.
const IMAGE_SHARE: u64 = 20;
const NAME: Digest = Digest([0; 32]);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    pub stages: BTreeMap<String, StageStats>,
    /// Misses by their kind of reason.
    pub misses: BTreeMap<String, u64>,
    /// What [`Cache::count`](crate::Cache::count) was given.
    pub counts: BTreeMap<String, u64>,
    pub team: TeamStats,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TeamStats {
    /// Those that the team was asked for. Each is also counted under its stage.
    pub steps: StageStats,
    pub bytes_downloaded: u64,
    pub bytes_uploaded: u64,
    /// Requests that failed, and objects that were damaged.
    pub errors: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageStats {
    pub hits: u64,
    pub misses: u64,
    /// How long the hits took when they ran.
    pub time_saved: Duration,
}

#[derive(Default, Serialize, Deserialize)]
struct Usage {
    /// `None` until the folder has been measured.
    size: Option<u64>,
    stats: Stats,
}

impl StageStats {
    fn add(&mut self, other: Self) {
        self.hits += other.hits;
        self.misses += other.misses;
        self.time_saved += other.time_saved;
    }
}

impl Stats {
    pub fn total(&self) -> StageStats {
        let mut total = StageStats::default();
        self.stages.values().for_each(|&stage| total.add(stage));
        total
    }

    fn add(&mut self, other: Self) {
        self.team.steps.add(other.team.steps);
        self.team.bytes_downloaded += other.team.bytes_downloaded;
        self.team.bytes_uploaded += other.team.bytes_uploaded;
        self.team.errors += other.team.errors;
        for (name, other) in other.stages {
            self.stages.entry(name).or_default().add(other);
        }
        for (totals, counts) in [(&mut self.misses, other.misses), (&mut self.counts, other.counts)]
        {
            counts.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
        }
    }
}

impl Usage {
    fn read(mut file: &File) -> Self {
        let mut bytes = Vec::new();
        let _ = file.read_to_end(&mut bytes);
        records(&bytes).next().and_then(|record| unseal(record, NAME)).unwrap_or_default()
    }

    /// Returns the cache's size afterwards.
    fn update(disk: &Disk, change: impl FnOnce(&mut Self)) -> io::Result<Option<u64>> {
        let file = locks::open(&disk.root.join(USAGE))?;
        let _lock = FileLock::take(&file);
        let mut usage = Self::read(&file);
        usage.size = usage.size.map(|size| size + disk.take_added());
        change(&mut usage);
        file.write_all_at(&seal(&usage, NAME), 0)?;
        Ok(usage.size)
    }
}

/// Enters what this process has done since last time, and keeps the cache within its limit.
pub fn settle(disk: &Disk, stats: Stats) {
    let has_run_actions = stats.total().misses > 0;
    let Ok(size) = Usage::update(disk, |usage| usage.stats.add(stats)) else { return };
    let is_over = |limit| size.is_none_or(|size| size > limit);
    if !has_run_actions && !is_over(disk.max_size) {
        return;
    }
    let images: Vec<Entry> = files(&disk.images()).collect();
    let limit = disk.max_size - total(&images).min(disk.max_size / IMAGE_SHARE);
    if is_over(limit) {
        evict(disk, limit);
    }
    if !images.is_empty() {
        shrink(images, disk.room_for_images());
    }
}

/// Goes a tenth below the limit, so that the folder is read once per that much written.
fn evict(disk: &Disk, max_size: u64) {
    let Ok(lock) = locks::open(&disk.root.join("evicting")) else { return };
    if matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        return;
    }
    // What others add during the scan stays counted. Counting some of it twice is harmless.
    let Ok(Some(before)) = Usage::update(disk, |usage| _ = usage.size.get_or_insert(0)) else {
        return;
    };
    let entries = entries(disk);
    let target = if before.max(total(&entries)) > max_size { max_size / 10 * 9 } else { max_size };
    let size = shrink(entries, target);
    let _ = Usage::update(disk, |usage| {
        usage.size = Some(size + usage.size.unwrap_or(0).saturating_sub(before));
    });
}

/// Removes those that were used longest ago. Returns the size of the rest.
fn shrink(mut entries: Vec<Entry>, target: u64) -> u64 {
    let mut size = total(&entries);
    // A file that could never fit goes first, rather than after everything else.
    entries.sort_unstable_by_key(|entry| (entry.size <= target, entry.used));
    for entry in entries {
        if size > target && fs::remove_file(&entry.path).is_ok() {
            size -= entry.size;
        }
    }
    size
}

fn total(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.size).sum()
}

struct Entry {
    path: PathBuf,
    size: u64,
    used: SystemTime,
}

fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn files(folder: &Path) -> impl Iterator<Item = Entry> + use<> {
    children(folder).filter_map(|child| {
        let file = child.metadata().ok()?;
        Some(Entry { path: child.path(), size: disk_size(&file), used: file.modified().ok()? })
    })
}

fn entries(disk: &Disk) -> Vec<Entry> {
    let shards = children(&disk.root).map(|shard| shard.path());
    shards.filter(|shard| *shard != disk.images()).flat_map(|shard| files(&shard)).collect()
}

impl Disk {
    pub fn stats(&self) -> Result<Stats, Error> {
        let path = self.root.join(USAGE);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Stats::default()),
            file => {
                let file = file.map_err(Error::io("read", &path))?;
                let _lock = FileLock::take(&file);
                Ok(Usage::read(&file).stats)
            }
        }
    }

    /// The bytes that entries take on disk.
    pub fn size(&self) -> u64 {
        entries(self).into_iter().chain(files(&self.images())).map(|entry| entry.size).sum()
    }

    pub fn room_for_images(&self) -> u64 {
        let results = Usage::update(self, |_| {}).ok().flatten().unwrap_or(0);
        self.max_size.saturating_sub(results).max(self.max_size / IMAGE_SHARE)
    }

    /// Removes the entries and statistics of every format, and nothing else in the folder.
    pub fn clear(&self) -> Result<(), Error> {
        let is_ours = |child: &fs::DirEntry| {
            let name = child.file_name();
            let format = name.to_str().and_then(|name| name.strip_prefix("jobs-"));
            format.is_some_and(|format| format.parse::<u32>().is_ok())
        };
        for path in children(&self.dir).filter(is_ours).map(|child| child.path()) {
            use io::ErrorKind::{DirectoryNotEmpty, NotFound};
            // A build that is running may add or evict files meanwhile, so the folder may remain.
            let shards = children(&path).map(|shard| shard.path()).filter(|shard| shard.is_dir());
            for folder in shards.chain([path.clone()]) {
                match fs::remove_dir_all(&folder) {
                    Err(error) if matches!(error.kind(), DirectoryNotEmpty | NotFound) => {}
                    result => result.map_err(Error::io("remove", &folder))?,
                }
            }
        }
        Ok(())
    }
}
