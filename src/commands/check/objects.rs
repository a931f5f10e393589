//! Reads the files once, keeping of each module only what decides whether it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use warpcc_driver::Result;
use warpcc_driver::compatibility::{Candidate, Machine, Stage, Verdict};
use warpcc_fatbin::{Arch, Container, Form, Format, Module};

use crate::console;
use crate::device_files::{self, Location, Unit};

/// Far more different images than a module can really have.
const MOST_CANDIDATES: usize = 1000;
/// Far more than an image with nothing in it takes. Larger ones are not expanded to find out.
const LARGEST_BLANK_IMAGE: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Alone(Stage),
    DeviceLinked,
    Blank,
}

/// A set of images, in order and without repeats.
type Images = Vec<Candidate>;

struct Object {
    location: String,
    /// The numbers of the modules that are alike.
    modules: BTreeMap<(Role, Images), Vec<usize>>,
    /// In a linked file, its relocatable modules. An object's are in the other objects.
    link_inputs: Option<BTreeSet<Images>>,
}

#[derive(Default)]
pub struct Objects {
    units: Vec<Object>,
    /// The relocatable modules of all objects.
    link_inputs: BTreeSet<Images>,
}

pub struct Finding<'s> {
    pub location: &'s str,
    pub modules: &'s [usize],
    pub verdict: Verdict,
}

impl Objects {
    pub fn of(files: &[PathBuf], gpus: &[Arch]) -> Result<Self> {
        let mut objects = Self::default();
        let mut without_code = Vec::new();
        for file in files {
            let before = objects.units.len();
            device_files::walk(file, &mut |unit| objects.add(&unit, gpus))?;
            if objects.units.len() == before {
                without_code.push(Location::of(file).error("there is no NVIDIA device code in it"));
            }
        }
        // A gate that found nothing to check must not pass.
        let fatal = without_code.pop_if(|_| objects.units.is_empty());
        without_code.iter().for_each(console::warning);
        fatal.map_or(Ok(objects), |error| Err(error.hint("give the file that holds the kernels")))
    }

    pub fn judge(&self, machine: Machine) -> Vec<Finding<'_>> {
        let mut findings = Vec::new();
        for unit in &self.units {
            for ((role, images), modules) in &unit.modules {
                let verdict = match role {
                    Role::Alone(stage) => machine.judge(images, *stage),
                    Role::Blank => Verdict::blank(),
                    Role::DeviceLinked => {
                        let inputs = unit.link_inputs.as_ref().unwrap_or(&self.link_inputs);
                        machine.judge_device_linked(images, inputs.iter().map(Vec::as_slice))
                    }
                };
                findings.push(Finding { location: &unit.location, modules, verdict });
            }
        }
        findings
    }

    fn add(&mut self, unit: &Unit<'_, '_>, gpus: &[Arch]) -> Result<()> {
        unit.unseen_code().iter().for_each(console::warning);
        let is_linked = unit.code.format == Format::Linked && unit.code.is_device_linked();
        let mut modules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut own_inputs = BTreeSet::new();
        for (number, module) in (1..).zip(unit.code.modules()) {
            let images = candidates(unit, &module, gpus)?;
            let role = match module.container {
                Container::Relocatable if is_linked => {
                    own_inputs.insert(images);
                    continue;
                }
                Container::Relocatable => {
                    self.link_inputs.insert(images.clone());
                    Role::Alone(Stage::Linker)
                }
                Container::Offload(_) if images.is_empty() => continue,
                Container::Offload(_) => Role::Alone(Stage::Linker),
                Container::Fatbin | Container::DeviceLinked if is_blank(unit, &module)? => {
                    Role::Blank
                }
                Container::DeviceLinked => Role::DeviceLinked,
                Container::Fatbin | Container::Bare => Role::Alone(Stage::Driver),
            };
            modules.entry((role, images)).or_default().push(number);
        }
        if modules.keys().any(|(role, _)| *role != Role::Blank) {
            modules.retain(|(role, _), _| *role != Role::Blank);
        }
        if !modules.is_empty() {
            let (location, link_inputs) =
                (unit.location.to_string(), is_linked.then_some(own_inputs));
            self.units.push(Object { location, modules, link_inputs });
        }
        Ok(())
    }
}

/// nvcc's link adds a module with no code and no data, as does a source with only host code. Nothing
/// is ever asked of it, so it cannot fail.
fn is_blank(unit: &Unit<'_, '_>, module: &Module<'_>) -> Result<bool> {
    if module.images().any(|image| image.full_size > LARGEST_BLANK_IMAGE || image.is_opaque()) {
        return Ok(false);
    }
    for image in module.images() {
        if !image.is_blank(&unit.expand(&image)?) {
            return Ok(false);
        }
    }
    Ok(module.images().next().is_some())
}

fn candidates(unit: &Unit<'_, '_>, module: &Module<'_>, gpus: &[Arch]) -> Result<Images> {
    let mut candidates = BTreeSet::new();
    for image in module.images().filter(|image| image.form != Form::Foreign) {
        let mut candidate = Candidate::from(&image);
        let matters = matches!(image.form, Form::Cubin | Form::Ptx)
            && (image.arch.is_none() || gpus.iter().any(|gpu| candidate.fits(*gpu)));
        if matters && !image.is_opaque() {
            let contents = unit.expand(&image)?;
            image.verify(&contents).map_err(|error| unit.location.damaged(error))?;
            // Only the cubin itself says which toolkit made it.
            candidate.toolkit = image.cubin(&contents).ok().and_then(|it| it.toolkit_release());
        }
        candidates.insert(candidate);
        if candidates.len() > MOST_CANDIDATES {
            let offset = image.offset;
            let cause = format!(
                "a module has over {MOST_CANDIDATES} kinds of image (at offset {offset:#x})"
            );
            return Err(unit.location.damaged(cause));
        }
    }
    Ok(candidates.into_iter().collect())
}
