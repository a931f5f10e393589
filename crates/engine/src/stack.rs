//! The executors and the cache's back ends. Each is registered by one line here.

use std::sync::Arc;

use warpcc_action::Executor;
use warpcc_cache::{Backend, Cache, CachingExecutor, Disk};
use warpcc_exec::{LocalExecutor, Settings, Workspace};

use crate::resuming::ResumingExecutor;

/// Back ends are asked in this order.
pub fn cache(settings: &Settings) -> Option<Arc<Cache>> {
    let disk = Arc::new(Disk::new(settings.cache.as_ref()?));
    let backends: Vec<Arc<dyn Backend>> = vec![disk.clone()];
    Cache::open(settings, disk, backends).map(Arc::new)
}

/// From the bottom up. Without `promises`, a hit delivers its outputs at once.
pub fn executor(
    workspace: &Arc<Workspace>,
    cache: Option<&Arc<Cache>>,
    promises: bool,
) -> Box<dyn Executor> {
    let mut top: Box<dyn Executor> = Box::new(LocalExecutor(workspace.clone()));
    if let Some(cache) = cache {
        top = Box::new(ResumingExecutor::new(top, cache.clone(), workspace.clone()));
        top = Box::new(CachingExecutor::new(top, cache.clone(), workspace.clone(), promises));
    }
    top
}
