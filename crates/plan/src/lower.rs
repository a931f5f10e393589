//! From steps to actions, which know nothing of CUDA: only what to run, what it reads and writes,
//! and how far it can be cached.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use warpcc_base::words::Word;

use warpcc_action::{Action, Builtin, Command, Graph, Resumable, WORK, is_work};
use warpcc_base::words::file_name;

use crate::model::{Arg, Kind, Meaning, Piece, Plan, Program, Step, Syntax};
use crate::passes::checkout;
use crate::shortcuts::same_ir;

pub fn lower(plan: &Plan) -> Graph {
    let lower = |step: &Step| match same_ir::cutoff(step) {
        Some((step, cutoff)) => Action { cutoff: Some(cutoff), ..action(&step) },
        None => action(step),
    };
    Graph { actions: plan.steps.iter().map(lower).collect() }
}

fn action(step: &Step) -> Action {
    // With -g, a cubin records the names of its input and output.
    let in_work_folder = step.kind == Kind::Assemble
        && step.has(Meaning::Debug)
        && !step.args.iter().any(may_name_users_file);
    let mut args = step.words();
    for arg in args.iter_mut().filter(|arg| in_work_folder && is_work(arg)) {
        *arg = file_name(Path::new(arg)).to_owned();
    }
    let program = match &step.program {
        Program::Builtin(builtin) => {
            let (name, version) = (builtin.name, env!("BUILTINS_VERSION"));
            warpcc_action::Program::Builtin(Builtin { name, version, args, run: builtin.run })
        }
        Program::Tool(program) => warpcc_action::Program::Command(Command {
            program: program.clone(),
            args,
            env: step.env.clone(),
            cwd: in_work_folder.then(|| WORK.into()),
            stdin: step.stdin.clone(),
            response_file: step.syntax.response_file(),
        }),
    };
    let is_builtin = step.tool_path().is_none();
    // The others find the user's files by themselves, and are watched.
    let declares_all = is_builtin || matches!(step.kind, Kind::Assemble | Kind::Bundle);
    let has_lines = step.has_lines();
    let outputs = step.outputs().filter(|file| step.kind != Kind::Unknown || is_work(file));
    let is_source =
        |file: &&Path| !is_builtin && is_work(file) && has_ending(file, &["c", "cpp", "gpu"]);
    // cicc's stub names itself, and a second spelling would be a second file in the line table.
    let is_traced_stub = |file: &&Path| {
        (step.kind, step.syntax) == (Kind::HostCompile, Syntax::Gnu)
            && has_lines
            && is_work(file)
            && has_ending(file, &["c"])
    };
    // It is made of the source's path and the name of its first external definition.
    let is_module_id =
        |file: &&Path| step.kind == Kind::DeviceCompile && has_ending(file, &["module_id"]);
    Action {
        subject: step.subject(),
        variant: step.variant(),
        inputs: once_each(step.inputs().filter(|file| declares_all || is_work(file))),
        usual_input: step.inputs().find(is_module_id).map(Into::into),
        scrubbed: once_each(outputs.clone().filter(is_source)),
        outputs: once_each(outputs),
        unscrubbed: once_each(step.inputs().filter(is_traced_stub)),
        records_times: step.kind == Kind::Assemble && has_lines,
        is_precompiled_header: step.is_precompiled_header,
        barrier: step.in_order,
        placement: step.placement,
        renamed: step.renamed.clone(),
        located: match step.syntax {
            _ if is_builtin => false,
            Syntax::Gnu | Syntax::ClangPass => step.effects.records_folder,
            Syntax::Ptxas => has_lines && !in_work_folder,
            _ => !matches!(step.kind, Kind::Bundle | Kind::Package),
        },
        weight: step.weight,
        resumable: resumable(step),
        relocation: checkout::relocation(step),
        ..Action::new(step.title(), program, step.caching)
    }
}

fn resumable(step: &Step) -> Option<Resumable> {
    let resume = step.resume.as_ref()?;
    let is_name =
        |arg: &Arg| matches!(arg.meaning, Meaning::Label | Meaning::UnitId | Meaning::PerSource);
    let words = step
        .args
        .iter()
        .flat_map(|arg| [false].into_iter().chain(arg.is_apart.then(|| is_name(arg))));
    Some(Resumable {
        source: resume.text.clone(),
        names: words.enumerate().filter_map(|(index, is_name)| is_name.then_some(index)).collect(),
        only_copies_names: resume.is_shared,
        // Errors in the source give 1 or 2, and the tool's own trouble gives more.
        last_status: 2,
    })
}

fn may_name_users_file(arg: &Arg) -> bool {
    let looks_like_one = |word: OsString| {
        word.has("/")
            || Path::new(&word).extension().is_some()
            || word.has("optf")
            || word.has("options-file")
    };
    match arg.value.as_slice() {
        [Piece::Input(file) | Piece::Output(file)] => {
            !is_work(file) || !(arg.is_apart || arg.flag.is_empty())
        }
        _ => arg.words().any(looks_like_one),
    }
}

fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|ending| endings.iter().any(|it| ending == *it))
}

fn once_each<'a>(files: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    files.filter(|file| seen.insert(file.as_os_str())).map(PathBuf::from).collect()
}
