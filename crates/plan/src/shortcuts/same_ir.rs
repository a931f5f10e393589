//! Lets a costly device step stop after its front end, if that yields the IR of an earlier version.
//!
//! The sentence that this rests on is "the same IR, tool and arguments". The probe reads the real text,
//! so all that the program can observe of its own lines and names is in the IR, and the messages and
//! the stub are the real ones. The cache decides when to probe.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use memchr::memmem;
use warpcc_action::{Bindings, Caching, Cutoff, Digest, is_work};
use warpcc_base::Result;
use warpcc_base::words::{contains, lines};

use super::pch::pass::Pass;
use super::shortcut::Shortcut;
use crate::context::Context;
use crate::model::{Arg, Kind, Meaning, Plan, Reuse, Step};
use crate::request::When;

pub const SHORTCUT: Shortcut = Shortcut { apply, builtins: &[] };

/// The first clang that can print the order of each value's uses, which its passes go by.
const FIRST_CLANG: u32 = 22;
const USE_ORDER: [&str; 2] = ["-mllvm", "-preserve-ll-uselistorder"];
/// What clang's driver passes to LLVM itself. Any other option might have the back end read a file.
const OWN_LLVM_OPTIONS: &[&str] = &["-enable-memcpyopt-without-libcalls", "--nvptx-short-ptr"];

/// The warnings of clang's back end, and what else lets a pragma hide them.
#[rustfmt::skip]
const SILENCERS: &[&str] = &[
    "pass-failed", "attribute-warning", "frame-larger-than", "inline-asm", "backend-plugin", "-Weverything",
    "system_header",
];

/// These choose and shape the text, and reach the back end only by way of the IR.
#[rustfmt::skip]
const FRONT_END: &[Meaning] = &[
    Meaning::Define, Meaning::QuoteFolder, Meaning::UserFolder, Meaning::SystemFolder, Meaning::CxxFolder,
    Meaning::OwnFolder, Meaning::LastFolder, Meaning::PrecompiledHeader, Meaning::Preamble, Meaning::Depfile,
    Meaning::SystemDependencies, Meaning::PerSource, Meaning::IrDump, Meaning::UnitId,
];

fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    let when = context.request.reuse_device_code;
    for index in
        (0..plan.steps.len()).filter(|_| when != When::Never && context.machine.memory().is_some())
    {
        let step = &plan.steps[index];
        let suits = step.writes_ptx() && !step.in_order && step.outputs().all(is_work);
        if suits && if step.is_clang_pass() { suits_clang(step) } else { suits_cicc(plan, step) } {
            let kind = if step.is_clang_pass() { Kind::HostCompile } else { Kind::Split };
            let yardstick = plan.of_kind(kind).find(|other| other.source == step.source);
            let yardstick = yardstick.and_then(|other| other.outputs().next()).map(Into::into);
            plan.steps[index].reuse = Some(Reuse { yardstick, is_forced: when == When::Always });
        }
    }
    Ok(())
}

/// It must read nothing but its inputs, and its back end must write nothing but the PTX.
fn suits_cicc(plan: &Plan, step: &Step) -> bool {
    let mut makers = step.inputs().filter_map(|file| plan.producer(file)).map(|at| &plan.steps[at]);
    step.caching == Caching::Closed
        && !step.args.iter().any(|arg| arg.name() == "-olto")
        && makers.any(Step::is_of_tested_release)
}

fn suits_clang(step: &Step) -> bool {
    let folder = step.value(Meaning::ResourceFolder);
    let version = folder.and_then(|it| Path::new(&it).file_name()?.to_str()?.parse::<u32>().ok());
    let mut options = step.args.windows(2).filter(|pair| pair[0].name() == "-mllvm");
    version >= Some(FIRST_CLANG)
        && Pass::suits(step)
        && options.all(|pair| OWN_LLVM_OPTIONS.iter().any(|own| pair[1].name() == *own))
}

/// The step as it is to run, and its probe.
pub fn cutoff(step: &Step) -> Option<(Cow<'_, Step>, Cutoff)> {
    let Reuse { yardstick, is_forced } =
        step.reuse.clone().filter(|_| step.kind == Kind::DeviceCompile)?;
    let (code, mut step) = (step.output()?.to_owned(), Cow::Borrowed(step));
    let mut probe: Vec<OsString>;
    let (hidden, digest): (_, fn(&[u8]) -> Digest);
    if step.is_clang_pass() {
        let step = step.to_mut();
        if step.renamed.is_none() {
            step.dump_ir(code.with_extension("dumps"), code.with_extension("ll"));
        }
        step.args.splice(1..1, USE_ORDER.map(Arg::other));
        probe = words(step, |arg| !matches!(arg.meaning, Meaning::IrDump | Meaning::EmitAssembly));
        probe.splice(1..1, ["-emit-llvm", "-disable-llvm-passes"].map(OsString::from));
        (hidden, digest) = (0, without_positions);
    } else {
        let has_lines = step.has_lines();
        probe = step.words();
        probe.extend(
            ["-lto"]
                .into_iter()
                .chain((!has_lines).then_some("--no-line-numbers"))
                .map(OsString::from),
        );
        (hidden, digest) = (!Bindings::FOLDERS, Digest::of_bytes);
    }
    let back_end = words(&step, |arg| !(step.is_clang_pass() && FRONT_END.contains(&arg.meaning)));
    let silencers = if step.is_clang_pass() { SILENCERS } else { &[] };
    let system = step.args.iter().filter(|arg| Meaning::SYSTEM_FOLDERS.contains(&arg.meaning));
    let silent_folders = system.map(|arg| arg.text().into_owned().into()).collect();
    let dump = step.renamed.as_ref().map(|(_, dump)| dump.clone());
    Some((
        step,
        Cutoff {
            code,
            probe,
            hidden,
            dump,
            digest,
            silencers,
            silent_folders,
            back_end,
            yardstick,
            is_forced,
        },
    ))
}

fn words(step: &Step, keeps: impl Fn(&&Arg) -> bool) -> Vec<OsString> {
    step.args.iter().filter(keeps).flat_map(Arg::words).collect()
}

/// LLVM IR, less the module's name and the offsets that errors in inline assembly are shown at.
fn without_positions(ir: &[u8]) -> Digest {
    let node = |rest: &'_ [u8]| {
        rest[..rest.iter().take_while(|it| b"!0123456789".contains(it)).count()].to_vec()
    };
    let marker = "!srcloc ";
    let offsets: HashSet<_> =
        memmem::find_iter(ir, marker).map(|at| node(&ir[at + marker.len()..])).collect();
    // The symbols of global constructors and destructors hold a hash of the name.
    let needs_name = contains(ir, "\n@llvm.global_");
    let counts = |line: &&[u8]| match line {
        [b';', ..] => false,
        [b'!', ..] => !offsets.contains(&node(line)),
        _ => needs_name || !line.starts_with(b"source_filename = "),
    };
    Digest::of_bytes(&lines(ir).filter(counts).collect::<Vec<_>>().concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::without_positions;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_names_and_offsets_are_left_out(name in "[a-z/]{1,9}", offset: u32, align: u8) {
            let digest = |name: &str, offset: u32, align: u8| {
                let ir = format!("; ModuleID = '{name}'\nsource_filename = \"{name}\"
    call void asm \"\", \"\"(), !srcloc !1\n  load ptr, ptr %0, !align !12\n!1 = !{{i64 {offset}}}\n!12 = !{{i64 {align}}}\n");
                without_positions(ir.as_bytes())
            };
            prop_assert_eq!(digest(&name, offset, align) == digest("a.cu", 7, 8), align == 8);
        }
    }
}
