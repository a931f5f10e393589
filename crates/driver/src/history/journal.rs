//! Gathers a command's rounds, and records each of its sources and its link as a compile.

use std::path::{Path, PathBuf};
use std::time::Duration;

use warpcc_action::{CacheResult, Caching, Outcome};
use warpcc_history::{
    BuildId, Change, Compile, Micros, Shortcut, Step, StepResult, argument_changes, now,
};
use warpcc_plan::model::{Kind, Round};
use warpcc_plan::{Context, lower, savings};

use super::{store, trails};
use crate::session::Session;

const MOST_CAUSES: usize = 4;

#[derive(Default)]
pub struct Journal {
    /// Each with the time at which its steps started, from the command's start, if they ran.
    rounds: Vec<(Round, Vec<Option<Duration>>)>,
}

fn micros(time: Duration) -> Micros {
    time.as_micros() as Micros
}

impl Journal {
    pub fn add(&mut self, round: Round, starts: Vec<Option<Duration>>) {
        self.rounds.push((round, starts));
    }

    pub fn write(&self, context: &Context, session: &Session) {
        let Ok(Some(log)) = store::log(context.environment) else { return };
        let mut sources = Vec::new();
        for step in self.rounds.iter().flat_map(|(round, _)| &round.plan.steps) {
            sources.extend(Some(step.source.as_deref()).filter(|it| !sources.contains(it)));
        }
        let (build, wall) = (BuildId::of_this_process().0, micros(session.start.elapsed()));
        for &source in &sources {
            let delivery = self.delivery(source);
            let mut compile = Compile {
                build,
                start: now().saturating_sub(wall),
                wall,
                ..self.compile(source, context)
            };
            if sources.len() > 1 {
                narrow_to_steps(&mut compile);
            }
            if let Some((_, destination)) = delivery {
                compile.output = destination.to_string_lossy().into_owned();
            }
            let _ = log.add(&compile);
            if source.is_some() {
                self.advance_trail(&compile, source, context, session);
            }
        }
    }

    fn advance_trail(
        &self,
        compile: &Compile,
        source: Option<&Path>,
        context: &Context,
        session: &Session,
    ) -> Option<()> {
        let engine = session.engine.borrow();
        let has_source =
            |round: &&Round| round.plan.steps.iter().any(|it| it.source.as_deref() == source);
        let round = self.rounds.iter().map(|(round, _)| round).rfind(has_source)?;
        let results =
            round.steps().filter(|(step, _)| step.source.as_deref() == source).map(|it| it.1);
        let object = self.delivery(source).map(|(artifact, _)| artifact.as_path());
        let changes =
            trails::advance(compile, results, object, engine.cache()?, context.environment)?;
        if compile.is_hit() {
            engine.revisit(&lower(&round.plan));
        }
        if context.request.explain && !compile.is_hit() {
            // A step's own reason may be only an effect of these.
            for cause in changes.iter().flat_map(causes).take(MOST_CAUSES) {
                session.console.note(&format!("since the last compile, {cause}"));
            }
        }
        Some(())
    }

    /// The work file and the name of what the user gets for this source.
    fn delivery(&self, source: Option<&Path>) -> Option<(&PathBuf, &PathBuf)> {
        self.rounds.iter().rev().find_map(|(Round { plan, .. }, _)| {
            let deliveries =
                plan.deliveries.iter().filter_map(|it| Some((plan.producer(&it.artifact)?, it)));
            let is_own = |at: usize| {
                plan.steps[at].source.as_deref() == source
                    && plan.steps[at].kind != Kind::Dependencies
            };
            let (_, last) = deliveries.filter(|(at, _)| is_own(*at)).max_by_key(|(at, _)| *at)?;
            Some((&last.artifact, &last.destination))
        })
    }

    fn compile(&self, source: Option<&Path>, context: &Context) -> Compile {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let request = context.request;
        let mut compile = Compile {
            folder: text(&context.environment.cwd),
            source: source.map(text).unwrap_or_default(),
            output: text(request.output.as_deref().unwrap_or(Path::new("a.out"))),
            succeeded: true,
            ..Compile::default()
        };
        if source.is_some() {
            compile.command.push(context.tools.compiler.clone().into());
            compile.command.extend_from_slice(&request.expanded_args);
        }
        for (round, starts) in &self.rounds {
            let is_own = |at: usize| round.plan.steps[at].source.as_deref() == source;
            let failure = round.failure();
            compile.succeeded &= !failure.is_some_and(|failed| (failed..starts.len()).any(is_own));
            let ran = (0..starts.len()).any(|at| is_own(at) && starts[at].is_some());
            add_steps(&mut compile.steps, round, starts, ran, &is_own);
            if let Some(source) = source.filter(|_| ran) {
                for (name, result) in savings(round, starts, source, context) {
                    // A round that was thrown away has the true reason.
                    compile
                        .shortcuts
                        .retain(|it| it.name != name || (it.result.is_err() && result.is_err()));
                    if compile.shortcuts.iter().all(|it| it.name != name) {
                        let result = result.map(|saved| saved.map(micros));
                        compile.shortcuts.push(Shortcut { name: name.into(), result });
                    }
                }
            }
            if ran {
                compile.cores =
                    std::thread::available_parallelism().map_or(1, |it| it.get() as u32);
            }
        }
        compile
    }
}

fn causes(change: &Change) -> Vec<String> {
    match change {
        Change::Command { old, new } => argument_changes(old, new),
        Change::Variable { name, .. } | Change::File { path: name, old: Some(_), new: Some(_) } => {
            vec![format!("{name} changed")]
        }
        _ => Vec::new(),
    }
}

/// A later round waits for the one before, and its hits on that one's results saved nothing.
fn add_steps(
    steps: &mut Vec<Step>,
    round: &Round,
    starts: &[Option<Duration>],
    ran: bool,
    is_own: &dyn Fn(usize) -> bool,
) {
    let dependencies = if ran { lower(&round.plan).dependencies() } else { Vec::new() };
    let earlier = (0..steps.len())
        .filter(|&at| steps[at].ran())
        .max_by_key(|&at| steps[at].start + steps[at].time);
    let mut places: Vec<Option<usize>> = vec![None; starts.len()];
    for (at, (step, result)) in round.steps().enumerate().filter(|(at, _)| is_own(*at)) {
        let is_hit = result.cache == CacheResult::Hit;
        if (is_hit && earlier.is_some())
            || (result.outcome == Outcome::Skipped && starts[at].is_none())
        {
            continue;
        }
        let after: Vec<_> = dependencies
            .get(at)
            .into_iter()
            .flatten()
            .filter_map(|&it| places[it])
            .chain(earlier)
            .collect();
        let end = |step: &Step| step.start + if step.ran() { step.time } else { 0 };
        let ready = after.iter().map(|&at| end(&steps[at])).max().unwrap_or(0);
        places[at] = Some(steps.len());
        steps.push(Step {
            name: step.title().into(),
            arch: step.arch.map(|arch| arch.to_string()).unwrap_or_default(),
            start: starts[at].map_or(ready, micros),
            time: micros(if is_hit { result.saved } else { result.time }),
            memory: result.peak_memory,
            result: match &result.cache {
                CacheResult::Hit => StepResult::Hit,
                CacheResult::Miss(reason) => StepResult::Miss(reason.clone()),
                CacheResult::Off if step.caching == Caching::Never => StepResult::Uncached,
                CacheResult::Off => StepResult::Miss("the cache is off".into()),
            },
            after,
        });
    }
}

/// Of a command with several sources, each compile spans only its own steps.
fn narrow_to_steps(compile: &mut Compile) {
    let ran = || compile.steps.iter().filter(|step| step.ran());
    let first = ran().map(|step| step.start).min().unwrap_or(0);
    compile.wall = ran().map(|step| step.start + step.time - first).max().unwrap_or(0);
    compile.start += first;
    compile.steps.iter_mut().for_each(|step| step.start = step.start.saturating_sub(first));
}
