//! The steps of a command, where their outputs go, and what follows from their results.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use warpcc_action::{ActionResult, Command, Outcome, is_work};
use warpcc_base::Result;

use super::{Kind, Names, Step};
use crate::context::Context;

#[derive(Clone, Default)]
pub struct Plan {
    /// In an order that would work serially.
    pub steps: Vec<Step>,
    pub deliveries: Vec<Delivery>,
    /// What the compiler says about itself under `-v` and with its dry run.
    pub banner: Vec<u8>,
    /// The compiler driver's own warnings.
    pub warnings: Vec<u8>,
    /// What the process becomes if all goes well: the program that `nvcc -run` runs.
    pub afterwards: Option<Box<Command>>,
    /// Asked after the plan has run, from the last to the first, until one gives a next plan.
    pub sequels: Vec<Sequel>,
    /// The steps' results, if the cache has given them all already.
    pub recalled: Option<Vec<ActionResult>>,
}

/// The one way for work to depend on an earlier result. It may void steps of the round, and
/// returns the plan to run next, if there is more to do.
pub type Sequel = Rc<dyn Fn(&mut Round, &Context) -> Result<Option<Plan>>>;

/// A file in the work folder that the user gets.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub artifact: PathBuf,
    pub destination: PathBuf,
    /// An intermediate that the user asked to keep, and gets even if the compile fails.
    pub kept: bool,
}

/// A plan that has run, with a result for each step.
pub struct Round {
    pub plan: Plan,
    pub results: Vec<ActionResult>,
    /// The user gets neither the messages nor the files of these steps, and their failures do not count.
    pub void: Vec<bool>,
    /// Why, for `--explain`.
    pub reason: Option<String>,
}

impl Plan {
    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    /// The index of the step that writes a file.
    pub fn producer(&self, file: &Path) -> Option<usize> {
        self.steps.iter().position(|step| step.writes(file))
    }

    pub fn is_read(&self, file: &Path) -> bool {
        self.steps.iter().any(|step| step.reads(file))
    }

    pub fn names(&self) -> Names {
        Names::avoiding(self.steps.iter().flat_map(Step::outputs).filter(|file| is_work(file)))
    }

    /// Passes a file that a step writes through a further step, which `filter` makes from its input
    /// and its output. The file's readers, and the user, get what that makes.
    pub fn filter_output(
        &mut self,
        index: usize,
        file: &Path,
        ending: &str,
        filter: impl FnOnce(&Path, &Path) -> Step,
    ) {
        let unfiltered = self.names().fresh(file, ending);
        self.steps[index].replace_file(file, &unfiltered);
        let step = filter(&unfiltered, file).beside(&self.steps[index]);
        self.steps.insert(index + 1, Step { placement: self.steps[index].placement, ..step });
    }

    pub fn without_steps(&self) -> Self {
        let Self { deliveries, banner, warnings, sequels, .. } = self;
        let (banner, warnings, sequels) = (banner.clone(), warnings.clone(), sequels.clone());
        let afterwards = self.afterwards.clone();
        Self {
            deliveries: deliveries.clone(),
            afterwards,
            banner,
            warnings,
            sequels,
            ..Self::default()
        }
    }

    /// Some of the steps, with their deliveries and no sequel.
    pub fn part(&self, mut keeps: impl FnMut(usize, &Step) -> bool) -> Self {
        let kept = self.steps.iter().enumerate().filter(|(index, step)| keeps(*index, step));
        let mut part =
            Self { steps: kept.map(|(_, step)| step.clone()).collect(), ..Self::default() };
        let deliveries = self.deliveries.iter().filter(|it| part.producer(&it.artifact).is_some());
        part.deliveries = deliveries.cloned().collect();
        part
    }

    pub fn then(
        &mut self,
        sequel: impl Fn(&mut Round, &Context) -> Result<Option<Plan>> + 'static,
    ) {
        self.sequels.push(Rc::new(sequel));
    }
}

impl Round {
    pub fn new(plan: Plan, results: Vec<ActionResult>) -> Self {
        Self { void: vec![false; results.len()], plan, results, reason: None }
    }

    pub fn steps(&self) -> impl Iterator<Item = (&Step, &ActionResult)> + Clone {
        self.plan.steps.iter().zip(&self.results)
    }

    /// The index of the first step that failed and counts.
    pub fn failure(&self) -> Option<usize> {
        let mut results = self.results.iter().zip(&self.void);
        results
            .position(|(result, is_void)| !is_void && matches!(result.outcome, Outcome::Failed(_)))
    }

    pub fn void(&mut self, reason: impl Into<String>, is_void: impl Fn(&Step) -> bool) {
        self.reason = Some(reason.into());
        self.void.iter_mut().zip(&self.plan.steps).for_each(|(void, step)| *void |= is_void(step));
    }

    /// Asks the sequels.
    pub fn next(&mut self, context: &Context) -> Result<Option<Plan>> {
        for sequel in self.plan.sequels.clone().iter().rev() {
            if let Some(next) = sequel(self, context)? {
                return Ok(Some(next));
            }
        }
        Ok(None)
    }
}
