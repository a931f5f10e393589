//! Tries the cluster with one small action.

use std::sync::Arc;
use std::time::SystemTime;

use warpcc_action::{
    Action, Caching, Command, Graph, Guess, Portable, Program, Site, Trip, Warnings,
};
use warpcc_exec::{LocalExecutor, Settings, Workspace, schedule};

use super::executor::ClusterExecutor;
use super::server::Cluster;

/// `None` unless the settings name a cluster. Gives its address, and how the action fared or why it
/// did not run there.
pub fn check_cluster(settings: Settings) -> Option<(String, Result<Trip, String>)> {
    let warnings = Warnings::default();
    let settings = Settings { known_programs: &["*"], trace: None, warnings, ..settings };
    let mut cluster = Cluster::of(&settings)?;
    cluster.health.forget();
    cluster.settings.site = Site::Away;
    cluster.settings.patience =
        cluster.settings.patience.min(cluster.settings.endpoint.timeout * 2);
    let (cluster, workspace) = (Arc::new(cluster), Arc::new(Workspace::new(settings)));
    let local = Box::new(LocalExecutor(workspace.clone()));
    let executor = ClusterExecutor::new(local, cluster.clone(), workspace.clone());

    // The time keeps the action cache from answering for the workers.
    let command = Command::new("true".as_ref(), [format!("{:?}", SystemTime::now())]);
    let portable =
        Some(Portable { first: vec![Guess::Run(command.args.clone())], second: Vec::new() });
    let action = Action::new("check", Program::Command(command), Caching::Observed);
    let graph = Graph { actions: vec![Action { portable, ..action }] };
    let result = schedule::run(&graph, &executor, &workspace, &mut |_| {});
    let trip = result.map_err(|error| error.to_string()).and_then(|mut results| {
        let result = results.remove(0);
        let why = result.remark.unwrap_or_default().replace("not on the cluster: ", "");
        result.trip.map(|trip| *trip).ok_or(why)
    });
    // The next build is to give its own warning.
    cluster.health.forget();
    Some((cluster.settings.endpoint.to_string(), trip))
}
