//! Where a binary's machine code goes: kernels by size, grouped by template.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::table::{Advice, Cell, Table};
use crate::demangle;
use crate::kernel_list::Kernel;
use crate::output::counted;

/// Sizes are of the code as it runs, before any compression, and summed over archs.
#[derive(Default, Serialize)]
pub struct Sizes {
    pub size: u64,
    pub archs: Vec<Part>,
    pub templates: Vec<Template>,
    /// Taken by second and later copies of a kernel, which several sources instantiate.
    pub repeated: u64,
}

#[derive(Serialize)]
pub struct Template {
    name: String,
    size: u64,
    kernels: Vec<Part>,
}

#[derive(Serialize)]
pub struct Part {
    name: String,
    size: u64,
}

fn ranked(sizes: BTreeMap<String, u64>) -> Vec<Part> {
    let mut parts: Vec<_> = sizes.into_iter().map(|(name, size)| Part { name, size }).collect();
    parts.sort_by_key(|part| Reverse(part.size));
    parts
}

impl Sizes {
    pub fn of(kernels: &[Kernel]) -> Self {
        let (mut archs, mut groups) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let (mut seen, mut repeated) = (std::collections::HashSet::new(), 0);
        for kernel in kernels {
            *archs.entry(kernel.arch.to_string()).or_default() += kernel.size;
            let group = groups.entry(demangle::template(&kernel.name)).or_default();
            *group.entry(kernel.name.clone()).or_default() += kernel.size;
            if !seen.insert((kernel.arch, &kernel.signature, kernel.code_hash)) {
                repeated += kernel.size;
            }
        }
        let template = |(name, kernels): (String, BTreeMap<String, u64>)| Template {
            name,
            size: kernels.values().sum(),
            kernels: ranked(kernels),
        };
        let mut templates: Vec<_> = groups.into_iter().map(template).collect();
        templates.sort_by_key(|template| Reverse(template.size));
        Self { size: archs.values().sum(), archs: ranked(archs), templates, repeated }
    }

    pub fn kernel_count(&self) -> usize {
        self.templates.iter().map(|template| template.kernels.len()).sum()
    }

    pub fn tables(&self) -> Vec<Table> {
        let sized = |size: u64| [Cell::bytes(size), Cell::share(size as f64, self.size as f64)];
        let part = |it: &Part| sized(it.size).into_iter().chain([Cell::text(&it.name)]).collect();
        let mut kernels: Vec<_> = self.templates.iter().flat_map(|it| &it.kernels).collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.size));
        vec![
            Table::of(
                "Templates by size",
                &["size", "share", "kernels", "template"],
                &self.templates,
                |it| {
                    sized(it.size)
                        .into_iter()
                        .chain([Cell::count(it.kernels.len()), Cell::text(&it.name)])
                        .collect()
                },
            ),
            Table::of("Archs by size", &["size", "share", "arch"], &self.archs, part),
            Table::of("Kernels by size", &["size", "share", "kernel"], kernels, part),
        ]
    }

    pub fn advice(&self) -> Vec<Advice> {
        let mut all = vec![Advice::size(
            self.repeated,
            "Instantiate shared kernels in one source: this much is further copies of the same code".into(),
        )];
        all.extend(self.templates.iter().find(|it| it.kernels.len() > 1).map(|it| {
            let (name, count) = (&it.name, counted(it.kernels.len(), "instance"));
            Advice::size(
                it.size,
                format!("Make fewer instances of {name}: this is the size of its {count}"),
            )
        }));
        if let [largest, _, ..] = &self.archs[..] {
            let change = format!("If no user needs {}, `warpcc prune` removes it", largest.name);
            all.push(Advice::size(largest.size, change));
        }
        Advice::best(all, self.size as f64)
    }
}
