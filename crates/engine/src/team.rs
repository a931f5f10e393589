//! Joins the cache to a team's server. Neither crate knows the other.

use std::time::Duration;

use warpcc_cache::{Disk, Remote};
use warpcc_exec::Settings;
use warpcc_exec::sys::resolver;
use warpcc_remote::team::{TeamCache, TeamSettings};

struct Server(TeamCache);

/// `None` if none is set. The driver has refused settings that are not valid.
fn team_cache(settings: &Settings, disk: Option<&Disk>) -> Option<TeamCache> {
    let team = TeamSettings::of(&settings.env, &settings.cwd).ok()??;
    Some(TeamCache::new(team, disk.map(|disk| disk.root.as_path()), settings.warnings.clone()))
}

pub fn remote(settings: &Settings, disk: &Disk) -> Option<Box<dyn Remote>> {
    Some(Box::new(Server(team_cache(settings, Some(disk))?)))
}

/// Tries the team cache, if one is set.
pub fn check_team_cache(settings: &Settings) -> Option<warpcc_remote::team::Checkup> {
    let cache = team_cache(settings, settings.cache.as_ref().map(Disk::new).as_ref())?;
    Some(Server(cache).ready().check())
}

impl Server {
    /// For a call that may open a connection.
    fn ready(&self) -> &TeamCache {
        resolver::use_builtin();
        &self.0
    }
}

impl Remote for Server {
    fn get(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        self.ready().get(name, limit)
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> bool {
        self.ready().put(name, bytes)
    }

    fn takes_writes(&self) -> bool {
        self.0.takes_writes()
    }

    fn note_damage(&self, wait: Duration) {
        self.0.note_damage(wait);
    }

    fn flush(&self, wait: &dyn Fn(Duration) -> bool) {
        self.0.flush(wait);
    }

    fn errors(&self) -> u64 {
        self.0.errors()
    }
}
