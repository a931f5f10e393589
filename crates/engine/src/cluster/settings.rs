//! What the user says of the cluster.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::time::Duration;

use warpcc_action::Site;
use warpcc_remote::{Endpoint, Env, Invalid};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
/// A step is worth a longer wait than a look-up in the team cache, which the timeout is set for.
const TIMEOUT_FACTOR: u32 = 5;

#[derive(Clone, Debug)]
pub struct ClusterSettings {
    pub endpoint: Endpoint,
    pub platform: BTreeSet<(String, String)>,
    /// For the actions that can go.
    pub site: Site,
    /// How long an action may be queued, or may run, before an idle core here starts on it too.
    pub patience: Duration,
}

impl ClusterSettings {
    pub fn of(env: &Env) -> Result<Option<Self>, Invalid> {
        let forms =
            "give grpc://HOST:PORT/INSTANCE, or grpcs:// for TLS; the instance may be left out";
        let endpoint = Endpoint::of(env, "WARPCC_REMOTE_EXECUTOR", &["grpc", "grpcs"], forms)?;
        let Some(mut endpoint) = endpoint else { return Ok(None) };
        endpoint.timeout *= TIMEOUT_FACTOR;
        let site = |text: &str| match text {
            "hybrid" => Some(Site::Either),
            "prefer-remote" => Some(Site::Away),
            _ => None,
        };
        let seconds =
            |text: &str| Duration::try_from_secs_f64(text.trim_end_matches('s').parse().ok()?).ok();
        let list = "a list of NAME=VALUE, with commas or line breaks between them";
        Ok(Some(Self {
            endpoint,
            platform: read(env, "WARPCC_REMOTE_PLATFORM", list, properties)?.unwrap_or_default(),
            site: read(env, "WARPCC_REMOTE_MODE", "'hybrid' or 'prefer-remote'", site)?
                .unwrap_or(Site::Either),
            patience: read(env, "WARPCC_REMOTE_PATIENCE", "a number of seconds", seconds)?
                .unwrap_or(DEFAULT_PATIENCE),
        }))
    }
}

fn read<T>(
    env: &Env,
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Invalid> {
    let value = env.get(OsStr::new(name)).filter(|value| !value.is_empty());
    // Some services take passwords among the platform's properties, so the value is not quoted.
    let invalid = || Invalid::new(format!("{name} is not {expected}"), "correct it, or unset it");
    value.map(|it| it.to_str().map(str::trim).and_then(parse).ok_or_else(invalid)).transpose()
}

fn properties(list: &str) -> Option<BTreeSet<(String, String)>> {
    let items = list.split(if list.contains('\n') { '\n' } else { ',' }).map(str::trim);
    let property = |item: &str| {
        let (name, value) = item.split_once('=').filter(|(name, _)| !name.is_empty())?;
        Some((name.trim().into(), value.trim().into()))
    };
    items.filter(|item| !item.is_empty()).map(property).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn properties_come_sorted_and_whole(all: Vec<bool>, junk in "\\PC{0,20}") {
            let pair = |(index, &long)| (format!("p{}", 99 - index), if long { "a=b:c/é" } else { "" });
            let pairs: Vec<_> = all.iter().enumerate().map(pair).collect();
            let list: Vec<_> = pairs.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            let expected = pairs.into_iter().map(|(name, value)| (name, value.into())).collect();
            prop_assert_eq!(properties(&list.join(",")), Some(expected));
            prop_assert!(properties(&junk).into_iter().flatten().all(|(name, _)| !name.is_empty()));
        }
    }
}
