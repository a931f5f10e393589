//! Pairs the kernels of two builds, and holds their growth to limits.

use std::collections::BTreeMap;

use crate::kernel_list::Kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Figure {
    Registers,
    Spills,
    Stack,
    Shared,
    Size,
}

impl Figure {
    pub const ALL: [Self; 5] =
        [Self::Registers, Self::Spills, Self::Stack, Self::Shared, Self::Size];

    /// Spills are the bytes stored, by the kernel and the functions in its section.
    pub fn of(self, kernel: &Kernel) -> Option<u64> {
        match self {
            Self::Registers => Some(kernel.registers),
            Self::Spills => kernel.spill_stores.map(|own| own + kernel.callee_spill_stores),
            Self::Stack => kernel.stack,
            Self::Shared => Some(kernel.shared),
            Self::Size => Some(kernel.size),
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A kernel in the old build, the new one, or both.
#[derive(Clone, Copy)]
pub enum Change<'k> {
    Added(&'k Kernel),
    Removed(&'k Kernel),
    Changed { old: &'k Kernel, new: &'k Kernel },
}

impl<'k> Change<'k> {
    pub fn sides(self) -> (Option<&'k Kernel>, Option<&'k Kernel>) {
        match self {
            Self::Added(new) => (None, Some(new)),
            Self::Removed(old) => (Some(old), None),
            Self::Changed { old, new } => (Some(old), Some(new)),
        }
    }

    pub fn kernel(self) -> &'k Kernel {
        let (Self::Added(kernel) | Self::Removed(kernel) | Self::Changed { new: kernel, .. }) =
            self;
        kernel
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Added(_) => "added",
            Self::Removed(_) => "removed",
            Self::Changed { .. } => "changed",
        }
    }
}

/// Kernels are paired by arch and name, so either side may be an object, a library or a program,
/// and a kernel that gains a parameter is still the same kernel.
pub fn between<'k>(old: &'k [Kernel], new: &'k [Kernel]) -> Vec<Change<'k>> {
    let mut groups: BTreeMap<_, [Vec<&Kernel>; 2]> = BTreeMap::new();
    for (side, kernels) in [old, new].into_iter().enumerate() {
        for kernel in kernels {
            groups.entry((kernel.arch, &kernel.name)).or_default()[side].push(kernel);
        }
    }
    let likenesses: [fn(&Kernel, &Kernel) -> bool; 3] =
        [is_same, |old, new| old.signature == new.signature, |_, _| true];
    let mut changes = Vec::new();
    for [mut olds, mut news] in groups.into_values() {
        for is_alike in likenesses {
            news.retain(|new| {
                let Some(at) = olds.iter().position(|old| is_alike(old, new)) else { return true };
                let old = olds.remove(at);
                changes.extend((!is_same(old, new)).then_some(Change::Changed { old, new }));
                false
            });
        }
        changes.extend(olds.into_iter().map(Change::Removed));
        changes.extend(news.into_iter().map(Change::Added));
    }
    changes
}

fn is_same(old: &Kernel, new: &Kernel) -> bool {
    (old.code_hash, old.max_threads, &old.signature)
        == (new.code_hash, new.max_threads, &new.signature)
        && Figure::ALL.iter().all(|figure| figure.of(old) == figure.of(new))
}

/// `registers=8`, `size=5%`, or `5%` for every figure.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    figure: Option<Figure>,
    amount: f64,
    is_percent: bool,
}

impl Limit {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (figure, amount) = text.split_once('=').map_or((None, text), |(a, b)| (Some(a), b));
        let figure = figure.map(|name| {
            let unknown = "the figures are registers, spills, stack, shared and size";
            clap::ValueEnum::from_str(name, true).map_err(|_| unknown)
        });
        let number = amount.strip_suffix('%').unwrap_or(amount).parse::<f64>().ok();
        let number = number.filter(|number| number.is_finite() && *number >= 0.0);
        Ok(Self {
            figure: figure.transpose()?,
            amount: number.ok_or("expected a limit such as registers=8, size=5% or 10%")?,
            is_percent: amount.ends_with('%'),
        })
    }

    pub fn breaches(self, change: Change<'_>) -> impl Iterator<Item = String> {
        let figures =
            Figure::ALL.into_iter().filter(move |it| self.figure.is_none_or(|own| own == *it));
        figures.filter_map(move |figure| {
            let Change::Changed { old, new } = change else { return None };
            let (old, name) = (figure.of(old)?, figure.name());
            let Some(new) = figure.of(new) else {
                return Some(format!("{name} was {old} and is now unknown"));
            };
            let allowed =
                if self.is_percent { old as f64 * self.amount / 100.0 } else { self.amount };
            let unit = if self.is_percent { "%" } else { "" };
            (new.saturating_sub(old) as f64 > allowed).then(|| {
                format!("{name} grew from {old} to {new}, by more than {}{unit}", self.amount)
            })
        })
    }
}

/// What to say if a kernel spills that did not, or spills more.
pub fn new_spill(change: Change<'_>) -> Option<String> {
    let (old, new) = change.sides();
    let before = old.and_then(|old| Figure::Spills.of(old)).unwrap_or(0);
    match Figure::Spills.of(new?) {
        Some(bytes) if bytes <= before => None,
        Some(bytes) if before == 0 => Some(format!("spills {bytes} bytes")),
        Some(bytes) => Some(format!("spills {bytes} bytes, up from {before}")),
        // Spills are somewhere in the stack, so one that did not grow holds no new ones.
        None if old.is_some_and(|old| new.is_some_and(|new| new.stack <= old.stack)) => None,
        None => {
            Some("may spill: it has a new or larger stack, and its ptxas marks no spills".into())
        }
    }
}
