//! Prepares a plan to run: outputs are written in the work folder and delivered when all is well,
//! and the folder's random name is kept out of them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_jobs::{Command, Placement, WORK};

use super::files::{Names, is_work};
use super::{Delivery, Plan, Role, Step};
use crate::steps::depfile;
use crate::words::{Word, Words, file_name, join};

/// Several passes write the file that a flag with one of these in it names.
#[rustfmt::skip]
const SHARED_SIDE_FILES: &[&str] = &[
    "-MD", "-MMD", "-stack-usage-file", "-serialize-diagnostic-file", "-diagnostic-log-file", "-stats-file",
    "-header-include-file", "-ftime-trace=", "-opt-record-file", "-dependency-dot", "-coverage-notes-file",
    "-split-dwarf-output", "-fopt-info", "-aux-info",
];

/// The host compiler flags that are known not to put the working folder into the output.
#[rustfmt::skip]
const PLACELESS_HOST_FLAGS: &[&str] = &[
    "-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-O", "-std=", "-W", "-w", "-m",
    "-c", "-E", "-x", "-o", "-fPI", "-fpi", "-fvisibility", "-fno-", "-fopenmp", "-ffast-math",
    "-fexceptions", "-ffunction-sections", "-fdata-sections", "-fstack-protector", "-pthread", "-pedantic",
    "-fdiagnostics-color", "-fstrict-", "-fwrapv", "-fcf-protection", "-fstack-clash-protection", "-pipe",
];

/// What makes a clang pass record the working folder, or load code that might.
#[rustfmt::skip]
const PLACED_CLANG_FLAGS: &[&str] = &[
    "debug-info", "coverage", "profile", "absolute", "module", "plugin", "-load", "-Rpass", "opt-record",
    "-emit-pch", "-emit-ast", "-ast-dump", "-analyze", "-flto", "openmp", "record-command-line", "-cc1as",
];

pub fn stage(plan: &mut Plan) {
    let mut names = Names::of(plan);
    merge_clang_depfiles(plan, &mut names);
    name_kept_sources(plan);
    let mut rest = plan.steps.as_mut_slice();
    while let Some((step, later)) = rest.split_first_mut() {
        if let Some(delivery) = stage_output(step, &mut names) {
            for reader in
                later.iter_mut().filter(|step| step.job.inputs.contains(&delivery.destination))
            {
                reader.replace_file(&delivery.destination, &delivery.artifact);
            }
            // Of two steps that write one file, the later has the last word.
            plan.deliveries.retain(|earlier| earlier.destination != delivery.destination);
            plan.deliveries.push(delivery);
        }
        step.job.placement = placement(step);
        hide_folders(step);
        rest = later;
    }
}

/// Under `-save-temps`, debug information places the source in the folder of its preprocessed text.
fn name_kept_sources(plan: &mut Plan) {
    let has_debug = |step: &&mut Step| step.args().has_prefix("-debug-info-kind=");
    for step in plan.steps.iter_mut().filter(has_debug) {
        let input = step.args().last().map(Path::new);
        let kept = plan.deliveries.iter().find(|kept| Some(kept.artifact.as_path()) == input);
        if let Some(folder) = kept.and_then(|kept| kept.destination.parent()) {
            let map = join(&format!("-fdebug-prefix-map={WORK}/="), folder.join(""));
            step.args_mut().insert(1, map);
        }
    }
}

fn stage_output(step: &mut Step, names: &mut Names) -> Option<Delivery> {
    let is_host_compiler = step.as_command().is_some() && !step.is_clang_pass();
    let names_side_file = |arg: &OsString| {
        let flag = arg.after("-Wp,").unwrap_or(arg);
        SHARED_SIDE_FILES.iter().any(|name| flag.begins(name))
    };
    step.job.barrier |= step.args().iter().any(names_side_file);
    let destination = step.output().filter(|path| !is_work(path))?.to_owned();
    let in_place = match step.role {
        Role::Unknown => return None,
        // Linkers replace their output themselves, and it may be too large to copy lightly.
        Role::Link => true,
        // gcc names further files, and data in the object, after its output.
        Role::Preprocess | Role::HostCompile if is_host_compiler => {
            let is_plain = |arg: &OsString| {
                is_placeless_host_flag(arg) || (arg.begins("-g") && !arg.has("split"))
            };
            step.is_opaque || !step.args().iter().all(is_plain)
        }
        _ => false,
    };
    if in_place {
        step.set_output(&destination);
        return None;
    }
    let artifact = names.fresh(&destination, "");
    step.set_output(&artifact);
    Some(Delivery { artifact, destination, kept: false })
}

/// Most tools open their output and write. clang renames a new file, `as` first removes a file
/// that is not empty, and nvcc removes an archive.
fn placement(step: &Step) -> Placement {
    let Some(command) = step.as_command() else { return Placement::Overwrite };
    let (program, args) = (file_name(&command.program), step.args());
    match step.role {
        _ if args.has("-cc1as") || args.has("-fno-temp-file") => Placement::Overwrite,
        _ if step.is_clang_pass() || args.first().is_some_and(|first| first == "cr") => {
            Placement::Replace
        }
        Role::Preprocess | Role::HostCompile if program.has("clang") => Placement::Replace,
        Role::HostCompile if args.has("-c") && !args.has("-S") => Placement::ReplaceUnlessEmpty,
        _ => Placement::Overwrite,
    }
}

/// clang's passes all write one depfile, which leaves only the host's headers in it.
fn merge_clang_depfiles(plan: &mut Plan, names: &mut Names) {
    const FLAG: &str = "-dependency-file";
    let mut parts: Vec<PathBuf> = Vec::new();
    let mut index = 0;
    while index < plan.steps.len() {
        let step = &mut plan.steps[index];
        index += 1;
        let Some(wanted) = step.args().value(FLAG).map(PathBuf::from) else { continue };
        if is_work(&wanted) {
            parts.push(wanted);
            continue;
        }
        let part = names.fresh(&wanted, &format!(".{}.part", step.job.variant));
        step.args_mut().set_value(FLAG, &part);
        step.job.outputs.push(part.clone());
        parts.push(part);

        let step = &plan.steps[index - 1];
        let same_file = |later: &Step| {
            later.source == step.source && later.args().value(FLAG) == Some(wanted.as_os_str())
        };
        if !plan.steps[index..].iter().any(same_file) {
            let merge = depfile::merge_step(&wanted, std::mem::take(&mut parts)).beside(step);
            plan.steps.insert(index, merge);
            index += 1;
        }
    }
}

fn hide_folders(step: &mut Step) {
    if step.is_opaque {
        return;
    }
    let is_clang_pass = step.is_clang_pass();
    let role = step.role;
    let Some(command) = step.as_command_mut() else {
        return;
    };
    let args = &mut command.args;
    let has_debug = args.has("-g") || args.has("--device-debug");
    let has_lines = args.has("-lineinfo") || args.has("--generate-line-info");
    let located = match role {
        _ if is_clang_pass => clang_pass_is_located(args),
        // With -g, the cubin records the names of its input and output.
        Role::Assemble if has_debug => !run_in_work_folder(command),
        Role::Assemble if has_lines => true,
        Role::Assemble | Role::Bundle | Role::Package => false,
        Role::Preprocess | Role::HostCompile => {
            let takes_gnu_flags = !file_name(&command.program).has("nvc++");
            if role == Role::HostCompile && args.has_prefix("-g") && takes_gnu_flags {
                args.push(format!("-fdebug-prefix-map={WORK}=.").into());
            }
            !args.iter().all(|arg| is_placeless_host_flag(arg))
        }
        _ => true,
    };
    step.job.located = located;
    step.job.records_times = role == Role::Assemble && (has_debug || has_lines);
    if role == Role::HostCompile && !is_clang_pass && step.args().has_prefix("-g") {
        // cicc's stub names itself, and a second spelling would be a second file in the line table.
        let is_stub = |file: &&PathBuf| file.extension() == Some("c".as_ref());
        step.job.unscrubbed = step.job.inputs.iter().filter(is_stub).cloned().collect();
    }
}

/// Returns whether it could, which it cannot if the command names files of the user's.
fn run_in_work_folder(command: &mut Command) -> bool {
    let names_file = |arg: &OsString| {
        arg.has("/")
            || Path::new(arg).extension().is_some()
            || arg.has("optf")
            || arg.has("options-file")
    };
    if command.args.iter().any(|arg| !is_work(arg) && names_file(arg)) {
        return false;
    }
    for arg in command.args.iter_mut().filter(|arg| is_work(arg)) {
        *arg = file_name(Path::new(arg)).to_owned();
    }
    command.cwd = Some(WORK.into());
    true
}

fn is_placeless_host_flag(arg: &OsStr) -> bool {
    let forwards = arg.begins("-Wa,") || arg.begins("-Wp,") || arg.begins("@");
    !forwards && (!arg.begins("-") || PLACELESS_HOST_FLAGS.iter().any(|flag| arg.begins(flag)))
}

/// clang always tells a pass the working folder. Where nothing uses it, it is taken out.
fn clang_pass_is_located(args: &mut Vec<OsString>) -> bool {
    let names_folder = |arg: &OsString| arg.begins("-f") && arg.has("-compilation-dir=");
    let located = args.iter().any(|arg| {
        let is_flag = arg.begins("-") && !arg.begins("-D") && !arg.begins("-W");
        is_flag && !names_folder(arg) && PLACED_CLANG_FLAGS.iter().any(|part| arg.has(part))
    });
    if !located {
        args.retain(|arg| !names_folder(arg));
    }
    located
}

impl Step {
    pub fn is_clang_pass(&self) -> bool {
        self.args().first().is_some_and(|first| first.begins("-cc1"))
    }
}
