//! Prepares a plan to run: outputs are written in the work folder and delivered when all is well,
//! and the folder's random name is kept out of them.

use std::path::{Path, PathBuf};
use warpcc_base::words::Word;

use warpcc_action::{WORK, is_work};
use warpcc_base::words::{file_name, join};

use crate::builtins::depfile;
use crate::model::{Delivery, Kind, Meaning, Names, Piece, Plan, Step, Syntax};
use crate::request::Request;

pub fn apply(plan: &mut Plan, request: &Request) {
    let mut names = plan.names();
    merge_clang_depfiles(plan, &mut names);
    let mut rest = plan.steps.as_mut_slice();
    while let Some((step, later)) = rest.split_first_mut() {
        if let Some(delivery) = stage_output(step, &mut names) {
            redirect_readers(later, &delivery);
            // Of two steps that write one file, the later has the last word.
            plan.deliveries.retain(|earlier| earlier.destination != delivery.destination);
            plan.deliveries.push(Delivery { kept: request.keep.is_some(), ..delivery });
        }
        hide_folders(step);
        rest = later;
    }
}

fn stage_output(step: &mut Step, names: &mut Names) -> Option<Delivery> {
    // Linkers replace their output themselves, and it may be too large to copy lightly.
    let in_place = matches!(step.kind, Kind::Link | Kind::Unknown) || step.effects.names_output;
    let destination = step.output().filter(|path| !in_place && !is_work(path))?.to_owned();
    let artifact = names.fresh(&destination, "");
    step.change(Meaning::Output, Piece::output(&artifact));
    Some(Delivery { artifact, destination, kept: false })
}

/// Two sources with one base name write the same file under `-save-temps`. Each one's readers follow it.
fn redirect_readers(later: &mut [Step], Delivery { artifact, destination, .. }: &Delivery) {
    let readers = later.iter_mut().take_while(|step| !step.writes(destination));
    for reader in readers.filter(|step| step.reads(destination)) {
        reader.replace_file(destination, artifact);
        // Debug information places the source in the folder of its preprocessed text.
        let has_debug = reader.is_clang_pass() && reader.has(Meaning::Debug);
        if has_debug && reader.file(Meaning::Operand) == Some(artifact) {
            let folder = destination.parent().unwrap_or(Path::new("")).join("");
            reader
                .prepend(Meaning::DebugPrefixMap, Piece::Text(join(&format!("{WORK}/="), folder)));
        }
    }
}

/// clang's passes all write one depfile, which leaves only the host's headers in it.
fn merge_clang_depfiles(plan: &mut Plan, names: &mut Names) {
    let mut parts: Vec<PathBuf> = Vec::new();
    let mut index = 0;
    while let Some(step) = plan.steps.get_mut(index) {
        index += 1;
        let Some(wanted) = step.value(Meaning::Depfile).map(|it| PathBuf::from(&it)) else {
            continue;
        };
        if is_work(&wanted) {
            parts.push(wanted);
            continue;
        }
        let part = names.fresh(&wanted, &format!(".{}.part", step.variant()));
        step.change(Meaning::Depfile, Piece::output(&part));
        parts.push(part);

        let step = &plan.steps[index - 1];
        let same_file = |later: &Step| {
            later.source == step.source
                && later.value(Meaning::Depfile).is_some_and(|file| *file == *wanted.as_os_str())
        };
        if !plan.steps[index..].iter().any(same_file) {
            let merge = depfile::MERGE.step([""; 0], &wanted, parts.iter().map(PathBuf::as_path));
            plan.steps.insert(index, Step { kind: Kind::Dependencies, ..merge.beside(step) });
            parts.clear();
            index += 1;
        }
    }
}

fn hide_folders(step: &mut Step) {
    let takes_gnu_flags = step.syntax == Syntax::Gnu
        && !step.effects.is_opaque
        && step.tool_path().is_some_and(|program| !file_name(program).has("nvc++"));
    if step.kind == Kind::HostCompile && takes_gnu_flags && step.has(Meaning::Debug) {
        step.push(Meaning::DebugPrefixMap, Piece::text(format!("{WORK}=.")));
    }
    // clang always tells a pass the working folder.
    if !step.effects.records_folder {
        step.remove(Meaning::WorkingFolder);
    }
}
