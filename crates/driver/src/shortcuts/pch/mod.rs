//! Precompiles the CUDA prelude and the fixed headers that a source begins with, once for all clang
//! passes that have the same flags. docs/precompiled-headers.md says why that is invisible.

mod choice;
mod jobs;
mod pass;
mod prefix;
mod search;
mod verdict;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use warpcc_jobs::{Caching, Engine};

use self::choice::{Chooser, Slack};
use self::jobs::{Builder, Check, Files};
use self::pass::Pass;
use self::prefix::{Cut, Cuts, Source};
use self::search::Search;
use self::verdict::Fault;
use crate::plan::{Plan, Role};
use crate::session::Session;
use crate::words::{Word, fingerprint, word};

/// One compile for four archs adds 100 to 250 MB.
const SMALLEST_CACHE: u64 = 500 << 20;
/// How long the first compile of a parallel build waits to see whether another begins alike.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(25);

/// The passes of a plan that could use a header, and what became of each.
#[derive(Default)]
pub struct Headers {
    candidates: Vec<Candidate>,
}

struct Candidate {
    /// Its step in the plan as it came.
    index: usize,
    pass: Pass,
    start: Rc<Start>,
    last: Option<Option<usize>>,
    choice: Option<usize>,
    /// Its step in the rewritten plan, and the files of its header.
    placed: (usize, Option<Files>),
    /// The cut that it gave up, and why.
    rejected: Option<(usize, Fault)>,
}

/// The start of one source, as the passes with one search path see it.
struct Start {
    search: Search,
    cuts: Cuts,
    version: String,
}

impl Headers {
    pub fn of(plan: &Plan, session: &Session) -> Self {
        let has_room = session.engine.cache_size().is_some_and(|size| size >= SMALLEST_CACHE);
        let candidates = if has_room { candidates(plan, session) } else { Vec::new() };
        Self { candidates }
    }

    /// The plan that this version of the source was last compiled with, if it has been.
    pub fn as_last_time(&mut self, plan: &Plan) -> Option<Plan> {
        for candidate in &mut self.candidates {
            candidate.choice = candidate.last?;
        }
        Some(rewrite(plan, &mut self.candidates))
    }

    pub fn choose(&mut self, plan: &Plan, session: &Session) {
        if self.candidates.is_empty() {
            return;
        }
        choose(&mut self.candidates, plan, session);
        for candidate in &self.candidates {
            let chooser = candidate.chooser(&session.engine);
            if candidate.last != Some(candidate.choice) {
                chooser.remember(candidate.choice);
                candidate.choice.inspect(|&cut| chooser.mark_built(cut));
            }
        }
    }

    /// The plan with the headers that are chosen now.
    pub fn apply(&mut self, plan: &Plan) -> Plan {
        rewrite(plan, &mut self.candidates)
    }
}

fn candidates(plan: &Plan, session: &Session) -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let Some(pass) = Pass::of(step) else { continue };
        let start = match found.last().filter(|last| last.pass.begins_like(&pass)) {
            Some(last) => Some(last.start.clone()),
            None => Start::of(&pass, &session.environment.cwd).map(Rc::new),
        };
        if let Some(start) = start.filter(|start| !start.cuts.all.is_empty()) {
            let (last, choice, placed, rejected) = (None, None, (0, None), None);
            let mut new = Candidate { index, pass, start, last, choice, placed, rejected };
            new.last = new.chooser(&session.engine).last();
            found.push(new);
        }
    }
    found
}

fn choose(candidates: &mut [Candidate], plan: &Plan, session: &Session) {
    let engine = &session.engine;
    let is_new = candidates.iter().any(|candidate| candidate.last.is_none());
    let make_flags = session.environment.var("MAKEFLAGS").unwrap_or_default();
    let shares_cores = make_flags.has("--jobserver") || engine.others_are_running();
    let slack = Slack::of(candidates.len(), if shares_cores { 1 } else { engine.cores() });
    let best = |candidates: &[Candidate]| -> Vec<_> {
        candidates.iter().map(|candidate| candidate.chooser(engine).best(slack)).collect()
    };
    let mut choices = best(candidates);
    if is_new && shares_cores && choices.iter().all(Option::is_none) {
        std::thread::sleep(WAIT_FOR_OTHERS);
        choices = best(candidates);
    }

    // A result in the cache beats any header.
    for (candidate, &best) in candidates.iter_mut().zip(&choices) {
        candidate.choice = candidate.last.unwrap_or(best);
    }
    if candidates.iter().zip(&choices).any(|(candidate, &best)| candidate.choice != best) {
        let cached = engine.cached(&rewrite(plan, candidates).graph());
        for (candidate, best) in candidates.iter_mut().zip(choices) {
            if !cached[candidate.placed.0] {
                candidate.choice = best;
            }
        }
    }
}

fn rewrite(plan: &Plan, candidates: &mut [Candidate]) -> Plan {
    let mut steps = Vec::new();
    let mut written: HashSet<PathBuf> = HashSet::new();
    let mut samples: Vec<(Vec<u8>, Check)> = Vec::new();
    let mut candidates = candidates.iter_mut().peekable();
    for (index, step) in plan.steps.iter().enumerate() {
        let Some(candidate) = candidates.next_if(|candidate| candidate.index == index) else {
            steps.push(step.clone());
            continue;
        };
        let Some(cut) = candidate.cut() else {
            let mut step = step.clone();
            if matches!(candidate.rejected, Some((_, Fault::Error(_)))) {
                // It will most likely fail again, so nothing runs beside it and nothing watches it.
                (step.job.barrier, step.job.caching) = (true, Caching::Never);
            }
            candidate.placed = (steps.len(), None);
            steps.push(step);
            continue;
        };
        let (text, for_gpu) = (cut.text(), step.role == Role::DeviceCompile);
        let sample = samples.iter().find(|(other, _)| for_gpu && *other == text);
        let (new, files) =
            Builder { step, pass: &candidate.pass, cut, fixed: &candidate.start.search.fixed }
                .steps(sample.map(|(_, check)| check));
        samples.extend(files.check.clone().filter(|_| for_gpu).map(|check| (text, check)));
        for new in new {
            if new.role == step.role {
                candidate.placed = (steps.len(), Some(files.clone()));
            } else if !written.insert(new.job.outputs[0].clone()) {
                continue;
            }
            steps.push(new);
        }
    }
    let Plan { deliveries, banner, warnings, .. } = plan;
    Plan {
        steps,
        deliveries: deliveries.clone(),
        banner: banner.clone(),
        warnings: warnings.clone(),
    }
}

impl Pass {
    fn begins_like(&self, other: &Self) -> bool {
        (&self.source, &self.search, self.has_prelude, self.takes_macros())
            == (&other.source, &other.search, other.has_prelude, other.takes_macros())
    }
}

impl Start {
    fn of(pass: &Pass, cwd: &Path) -> Option<Self> {
        let search = pass.search.clone().settled(cwd)?;
        let cuts = prefix::cuts(&Source {
            path: &pass.source,
            cwd,
            search: &search,
            has_prelude: pass.has_prelude,
            takes_macros: pass.takes_macros(),
        })?;
        let contents = cuts.read.iter().map(|(_, hash)| word(hash.as_bytes()));
        let version = fingerprint(contents.chain([pass.source.as_os_str()]));
        Some(Self { search, cuts, version })
    }
}

impl Candidate {
    fn chooser<'a>(&'a self, engine: &'a Engine) -> Chooser<'a> {
        Chooser {
            engine,
            family: &self.pass.family,
            source: self.pass.source.as_os_str(),
            version: &self.start.version,
            cuts: &self.start.cuts.all,
        }
    }

    fn cut(&self) -> Option<&Cut> {
        self.choice.map(|index| &self.start.cuts.all[index])
    }
}
