//! What each shortcut did for a source, read from the round that ran.

use std::path::Path;
use std::time::Duration;

use warpcc_action::CacheResult;

use crate::context::Context;
use crate::model::{Kind, Meaning, Round, Step};

/// A shortcut's name, and what it saved, if that was measured, or why it declined.
pub type Saving = (&'static str, Result<Option<Duration>, String>);

/// `starts` has the time at which each step started, if it ran.
pub fn savings(
    round: &Round,
    starts: &[Option<Duration>],
    source: &Path,
    context: &Context,
) -> Vec<Saving> {
    let steps = || {
        let all = round.steps().zip(starts).map(|((step, result), start)| (step, result, *start));
        all.filter(|(step, ..)| step.source.as_deref() == Some(source))
    };
    let find = |is: &dyn Fn(&Step) -> bool| steps().filter(|(step, ..)| is(step)).last();
    let (Some(host), Some(bundle)) = (
        find(&|it| it.kind == Kind::HostCompile),
        find(&|it| it.kind == Kind::Bundle && !it.images().is_empty()),
    ) else {
        return Vec::new();
    };
    let request = context.request;
    let judge = |step_name: &str, saved: Duration, otherwise: &str| match &round.reason {
        _ if request.keep.is_some() || request.verbose => {
            Err("-v and --keep show the compiler's own steps".into())
        }
        _ if find(&|step| step.name == step_name).is_none() => Err(otherwise.to_owned()),
        Some(reason) if round.void.iter().all(|is_void| *is_void) => Err(reason.clone()),
        _ => Ok(Some(saved)),
    };

    // The part of the host compile that was over before the fatbin was ready.
    let ready = bundle.2.map(|start| start + bundle.1.time);
    let overlap =
        ready.zip(host.2).map(|(ready, start)| ready.saturating_sub(start).min(host.1.time));
    let why = match host.0.effects.needs_fatbin {
        true => "the host's flags make its code depend on the fatbin",
        false => "the host pass makes no plain object, or must run in order",
    };
    let mut all =
        vec![("early host pass", judge("embed-fatbin", overlap.unwrap_or_default(), why))];

    if let Some((_, split, _)) = find(&|step| step.kind == Kind::Split) {
        let saved = if split.cache == CacheResult::Hit { Duration::ZERO } else { host.1.saved };
        let why = "the host's flags record its source";
        all.push(("host text without kernels", judge("drop-device-bodies", saved, why)));
    } else {
        let is_pass = |step: &Step| matches!(step.kind, Kind::DeviceCompile | Kind::HostCompile);
        let passes = steps().filter(|(step, _, start)| is_pass(step) && start.is_some());
        let headers = passes
            .filter_map(|(pass, ..)| round.plan.producer(pass.file(Meaning::PrecompiledHeader)?));
        let why = match context.machine.memory() {
            _ if request.no_pch => "--no-pch",
            None => "the cache is off",
            Some(_) => "no header would have paid yet, or the flags rule one out",
        };
        let saved = headers.map(|at| round.results[at].saved).sum();
        all.push(("precompiled headers", judge("precompile", saved, why)));
    }
    let remarks = || steps().filter_map(|(_, result, _)| result.remark.as_deref());
    let resumed = remarks().find(|remark| remark.starts_with("resumed")).map(|_| Ok(None));
    let refused = || remarks().find_map(|it| Some(Err(it.strip_prefix("not resumed: ")?.into())));
    all.extend(resumed.or_else(refused).map(|result| ("resuming after headers", result)));
    all
}
