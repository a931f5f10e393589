//! Kernels and their changes, as a table.

use std::collections::HashMap;

use super::changes::Change;
use super::occupancy::Launch;
use crate::kernel_list::Kernel;
use crate::output::{Report, counted, table};

const HEADINGS: [&str; 7] = ["regs", "spills", "stack", "shared", "size", "occupancy", "kernel"];

/// Without a comparison, every kernel is given as added.
pub fn print(out: &mut Report, rows: &[Change<'_>], compares: bool, launch: Launch) {
    let mut signatures = HashMap::new();
    for kernel in rows.iter().map(|row| row.kernel()) {
        let only = signatures.entry(&kernel.name).or_insert(Some(&kernel.signature));
        *only = only.filter(|signature| **signature == kernel.signature);
    }
    let line = |row: &Change<'_>| {
        let kernel = row.kernel();
        let mut line = cells(kernel, launch);
        let mut note = if compares { format!(" ({})", row.word()) } else { String::new() };
        if let Change::Changed { old, .. } = row {
            let old = cells(old, launch);
            note = if old == line { " (code changed)".into() } else { String::new() };
            for (old, cell) in old.iter().zip(&mut line).filter(|(old, new)| old != new) {
                *cell = format!("{old} -> {cell}");
            }
        }
        let is_overloaded = signatures[&kernel.name].is_none();
        line.push(format!(
            "{}{note}",
            if is_overloaded { &kernel.signature } else { &kernel.name }
        ));
        line
    };
    for (index, rows) in rows.chunk_by(|a, b| a.kernel().arch == b.kernel().arch).enumerate() {
        let (gap, arch) = (if index == 0 { "" } else { "\n" }, rows[0].kernel().arch);
        let count = counted(rows.len(), if compares { "change" } else { "kernel" });
        writeln!(out, "{gap}{arch}: {count}");
        let headings = HEADINGS.map(String::from).to_vec();
        table(
            out,
            ">>>>><<",
            &[headings].into_iter().chain(rows.iter().map(line)).collect::<Vec<_>>(),
        );
    }
}

fn cells(kernel: &Kernel, launch: Launch) -> Vec<String> {
    let mut spills = match kernel.spill_stores.zip(kernel.spill_loads) {
        Some((0, 0)) => "0".to_owned(),
        Some((stores, loads)) => format!("{stores}/{loads}"),
        None => "?".to_owned(),
    };
    if kernel.callee_spill_stores > 0 {
        spills += &format!("+{}/{}", kernel.callee_spill_stores, kernel.callee_spill_loads);
    }
    let occupancy = launch.occupancy(kernel).map_or("?".to_owned(), |it| match it.limited_by {
        Some(limit) => format!("{}% {limit}", it.percent),
        None => format!("{}%", it.percent),
    });
    let stack = kernel.stack.map_or("?".to_owned(), |bytes| bytes.to_string());
    let [registers, shared, size] =
        [kernel.registers, kernel.shared, kernel.size].map(|figure| figure.to_string());
    vec![registers, spills, stack, shared, size, occupancy]
}
