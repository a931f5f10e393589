//! One compile's view of the cluster.

use std::sync::OnceLock;
use std::time::Duration;

use warpcc_action::{Site, Warning};
use warpcc_exec::Settings;
use warpcc_exec::sys::resolver;
use warpcc_remote::grpc::Client;
use warpcc_remote::{Error, Health, Use};

use super::notes::Notes;
use super::settings::ClusterSettings;

/// What a failure is taken to have cost at least, which sets how long the cluster is left alone.
const LEAST_COST: Duration = Duration::from_millis(200);

pub struct Cluster {
    pub(super) settings: ClusterSettings,
    pub(super) health: Health,
    pub(super) notes: Notes,
    client: OnceLock<Result<Client<'static>, Error>>,
}

impl Cluster {
    /// `None` unless the settings name one. It opens nothing.
    pub fn of(settings: &Settings) -> Option<Self> {
        let (own, folder) = (ClusterSettings::of(&settings.env).ok()??, &settings.budget_dir);
        Some(Self {
            health: Health::new(
                "cluster",
                &own.endpoint,
                folder.as_deref(),
                settings.warnings.clone(),
            ),
            settings: own,
            notes: Notes::new(folder.clone()),
            client: OnceLock::new(),
        })
    }

    /// Where the actions that can go are to run, for now.
    pub fn site(&self) -> Site {
        if self.health.is_resting(Use::Any) { Site::Home } else { self.settings.site }
    }

    pub(super) fn client(&self) -> Result<&Client<'static>, Error> {
        let connect = || {
            resolver::use_builtin();
            Client::new(&self.settings.endpoint)
        };
        self.client.get_or_init(connect).as_ref().map_err(Error::clone)
    }

    /// Has every compile leave it alone for a while.
    pub(super) fn fail(&self, error: &Error) {
        let is_slow = error.fault == warpcc_remote::Fault::Slow;
        let cost = if is_slow { self.settings.endpoint.timeout } else { LEAST_COST };
        self.health.fail(Use::Any, error, cost);
    }

    pub(super) fn warn(&self, what: &str, hint: &str) {
        let endpoint = &self.settings.endpoint;
        let message = format!("on the cluster at {endpoint}, {}", endpoint.redact(what));
        self.health.warn_once(Warning { message, hints: vec![hint.into()] });
    }
}
