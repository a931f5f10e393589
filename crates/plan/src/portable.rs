//! Which steps may run on a cluster, and how to guess at the files that each will read.

use std::ffi::OsString;

use warpcc_action::{Graph, Guess, Portable};
use warpcc_base::words::{Word, word};

use crate::model::{Arg, Kind, Meaning, Plan, Step, Syntax};

/// As for a host compile.
const PACKING_WEIGHT: u32 = 8;

/// `graph` is the lowered plan.
pub fn mark_portable(graph: &mut Graph, plan: &Plan) {
    for (action, step) in graph.actions.iter_mut().zip(&plan.steps) {
        action.portable = portable(step, plan);
        if packs_hard(step) {
            action.weight = PACKING_WEIGHT;
        }
    }
}

/// fatbinary takes milliseconds, but for this mode, in which it takes seconds.
fn packs_hard(step: &Step) -> bool {
    step.kind == Kind::Bundle
        && step.has(Meaning::Image)
        && step.words().iter().any(|it| it.has("compress-mode=size"))
}

fn portable(step: &Step, plan: &Plan) -> Option<Portable> {
    use Kind::{Assemble, DeviceCompile, HostCompile, Preprocess, Split};
    let is_heavy = matches!(step.kind, Preprocess | Split | DeviceCompile | Assemble | HostCompile);
    // No watch sees a program ask the processor what it is. A precompiled header is large, and
    // holds only where its sources have their own times.
    let may_ask_cpu = |it: &OsString| it.has("=native") || it.begins("@");
    if !(is_heavy || packs_hard(step))
        || step.effects.is_opaque
        || step.has(Meaning::PrecompiledHeader)
        || step.words().iter().any(|word| may_ask_cpu(word) || word == "-emit-pch")
    {
        return None;
    }
    let tool = |words: &[&str]| Guess::Tool(words.iter().map(OsString::from).collect());
    let (mut first, mut second) = (Vec::new(), Vec::new());
    match step.syntax {
        Syntax::Nvidia | Syntax::Ptxas | Syntax::Fatbinary => {
            first.push(tool(&["--version"]));
            let has_lines = step.has_lines();
            let reads_sources =
                step.has(Meaning::QuoteSource) || (step.kind == Assemble && has_lines);
            if reads_sources { &mut first } else { &mut second }.push(Guess::Named);
        }
        Syntax::Gnu | Syntax::ClangPass => {
            if step.syntax == Syntax::Gnu && step.kind == HostCompile {
                // For the assembler.
                first.push(tool(&["-c", "-x", "c++", "/dev/null", "-o", "/dev/null"]));
            }
            // A source's passes mostly read the same headers, so one finds them for all.
            let is_alike = |other: &&Step| {
                (&other.source, other.syntax, other.tool_path())
                    == (&step.source, step.syntax, step.tool_path())
                    && (other.kind, other.arch.is_some()) == (step.kind, true)
                    && other.inputs().eq(step.inputs())
            };
            first.push(other_files(step));
            let own = find_headers(step);
            first.push(plan.steps.iter().find(is_alike).map_or(own.clone(), find_headers));
            second.extend((!first.contains(&own)).then_some(own));
        }
        _ => return None,
    }
    Some(Portable { first, second })
}

/// The step cut down to its preprocessor, with nothing to write.
fn find_headers(step: &Step) -> Guess {
    use Meaning::{Depfile, EmitAssembly, EmitIr, EmitObject, Output};
    let mut step = step.clone();
    [Depfile, EmitAssembly, EmitIr, EmitObject, Output].into_iter().for_each(|it| step.remove(it));
    step.add_flags([if step.is_clang_pass() { "-Eonly" } else { "-M" }]);
    Guess::Run(step.words())
}

/// Such as libdevice or a profile, which only a later phase reads.
fn other_files(step: &Step) -> Guess {
    let args =
        step.args.iter().filter(|it| matches!(it.meaning, Meaning::Operand | Meaning::Other));
    let value = |arg: &Arg| {
        let text = arg.text();
        word(text.as_encoded_bytes().rsplit(|&byte| byte == b'=').next().unwrap_or_default()).into()
    };
    Guess::Words(args.map(value).collect())
}
