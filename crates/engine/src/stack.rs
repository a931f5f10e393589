//! The executors and the team cache. Each is registered by one line here.

use std::sync::Arc;

use warpcc_action::Executor;
use warpcc_cache::{Cache, CachingExecutor, Disk};
use warpcc_exec::{LocalExecutor, Settings, Workspace};

use crate::cluster::{Cluster, ClusterExecutor};
use crate::resuming::ResumingExecutor;
use crate::team;

pub fn cache(settings: &Settings) -> Option<Arc<Cache>> {
    let disk = Arc::new(Disk::new(settings.cache.as_ref()?));
    let remote = team::remote(settings, &disk);
    Cache::open(settings, disk, remote).map(Arc::new)
}

/// From the bottom up. Without `promises`, a hit delivers its outputs at once.
pub fn executor(
    workspace: &Arc<Workspace>,
    cache: Option<&Arc<Cache>>,
    cluster: Option<&Arc<Cluster>>,
    promises: bool,
) -> Box<dyn Executor> {
    let (images, cluster) = (cache.cloned(), cluster.cloned());
    let below = move |workspace: &Arc<Workspace>| {
        let mut top: Box<dyn Executor> = Box::new(LocalExecutor(workspace.clone()));
        if let Some(cache) = &images {
            top = Box::new(ResumingExecutor::new(top, cache.clone(), workspace.clone()));
        }
        if let Some(cluster) = &cluster {
            top = Box::new(ClusterExecutor::new(top, cluster.clone(), workspace.clone()));
        }
        top
    };
    let Some(cache) = cache else { return below(workspace) };
    Box::new(CachingExecutor::new(Arc::new(below), cache.clone(), workspace.clone(), promises))
}
