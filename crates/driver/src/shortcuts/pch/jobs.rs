//! The steps that build a header, check it, and make a pass use it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_jobs::{Caching, WORK};

use super::pass::Pass;
use super::prefix::Cut;
use super::search::Origin;
use crate::plan::{Role, Step};
use crate::steps::pch::{self as builtin, ANY_FOLDER};
use crate::steps::pch_checks::{compare_step, suspects_step};
use crate::steps::pch_fixed::{Fixed, audit_step};
use crate::words::{Word, Words, contains, fingerprint, join, word};

/// Follows the headers in a check, to show the state that they leave behind.
const PROBE: &str = r#"#pragma clang diagnostic ignored "-Weverything"
struct warpcc_layout { char a; double b; };
double warpcc_unmarked(warpcc_layout* p, double x) { return p->b * x + __COUNTER__; }
__attribute__((device))
double warpcc_device(warpcc_layout* p, double x) { return p->b * x + __COUNTER__; }
"#;

/// The work files of one pass with a header.
#[derive(Clone, Debug)]
pub struct Files {
    pub header: PathBuf,
    pub check: Option<Check>,
    /// An output of each step that builds or judges the header.
    pub verdicts: Vec<PathBuf>,
    /// A digest of all that the header was made from.
    pub digest: PathBuf,
    /// The pass's symbols that may stand for an error which clang did not save.
    pub suspects: PathBuf,
}

/// The headers and the probe, compiled without the header and with it.
#[derive(Clone, Debug)]
pub struct Check {
    pub expected: PathBuf,
    pub actual: PathBuf,
    /// False if `expected` was made for another arch.
    pub exact: bool,
}

pub struct Builder<'a> {
    pub step: &'a Step,
    pub pass: &'a Pass,
    pub cut: &'a Cut,
    pub fixed: &'a Fixed,
}

impl Builder<'_> {
    /// The steps to run in the pass's place. `sample` is another arch's check of the same text.
    pub fn steps(&self, sample: Option<&Check>) -> (Vec<Step>, Files) {
        let text = self.cut.text();
        // These names are part of the header's key, so they say nothing of the source.
        let stem = format!("header-{}", fingerprint([self.pass.family.as_ref(), word(&text)]));
        let file = |ending: &str| Path::new(WORK).join(format!("{stem}.{ending}"));
        let (header, depfile) = (file("pch"), file("d"));
        let check = (self.cut.origin > Origin::Known).then(|| Check {
            expected: sample.map_or(file("expected.ll"), |sample| sample.expected.clone()),
            actual: file("actual.ll"),
            exact: sample.is_none(),
        });

        let mut steps = self.build(&text, &header, &depfile);
        let audit = self.audit(&text, &header, &depfile);
        let digest = audit.job.outputs[0].clone();
        steps.push(audit);
        steps.extend(check.iter().flat_map(|check| self.check(&text, &header, check)));
        let verdicts = steps.iter().map(|step| step.job.outputs[0].clone()).collect();
        let suspects = self.own_file(".suspects");
        steps.extend(self.use_header(&header, &depfile, &suspects));
        (steps, Files { header, check, verdicts, digest, suspects })
    }

    fn own_file(&self, ending: &str) -> PathBuf {
        let mut name = self.pass.output.clone().into_os_string();
        name.push(ending);
        name.into()
    }

    fn build(&self, text: &[u8], header: &Path, depfile: &Path) -> Vec<Step> {
        let (write, source) = builtin::text_step(text);
        let mut args = self.pass.shared.clone();
        args.extend(words(["-emit-pch", "-fno-pch-timestamp", "-sys-header-deps"]));
        args.extend(["-dependency-file".into(), depfile.into(), "-MT".into(), "header".into()]);
        args.extend(
            self.has_only_host_templates(text).then(|| "-fpch-instantiate-templates".into()),
        );
        let mut build = self.clang("precompile", args, &source, header);
        build.job.outputs.push(depfile.to_owned());
        build.job.is_read_often = true;
        // clang puts the text's name in the working folder, as `PWD` spells it.
        if let Some(clang) = build.as_command_mut() {
            clang.env.push(("PWD".into(), ANY_FOLDER.into()));
        }
        vec![write.beside(self.step), build]
    }

    fn audit(&self, text: &[u8], header: &Path, depfile: &Path) -> Step {
        let args = self.pass.shared.iter().filter(|arg| !arg.begins("/") && !arg.begins("-I"));
        let own: Vec<_> = args.map(|arg| arg.as_encoded_bytes()).chain([text]).collect();
        let guards = self.cut.open.iter().filter_map(|open| open.guard.as_deref());
        audit_step(header, depfile, self.fixed, &own.join(&b' '), guards).beside(self.step)
    }

    /// Instantiating the header's templates early changes the order in which they are emitted, which
    /// cannot show if the pass emits none. clang makes device code of `<complex>`, and of `std::min`
    /// before C++14.
    fn has_only_host_templates(&self, text: &[u8]) -> bool {
        let standard = self.pass.shared.value("-std").unwrap_or_default();
        self.step.role == Role::DeviceCompile
            && self.cut.origin == Origin::Known
            && !contains(text, "<complex>")
            && !["98", "03", "0x", "11"].iter().any(|old| standard.has(old))
    }

    fn check(&self, text: &[u8], header: &Path, check: &Check) -> Vec<Step> {
        let (write, source) = builtin::text_step(&[text, PROBE.as_bytes()].concat());
        let mut steps = vec![write.beside(self.step)];
        let mut args = self.pass.shared.clone();
        args.extend(words(["-emit-llvm", "-disable-llvm-passes", "-cuid=0"]));
        args.push("-fdebug-compilation-dir=.".into());
        if check.exact {
            steps.push(self.clang("parse for check", args.clone(), &source, &check.expected));
        }
        let args = with_header(&args, header, text.len());
        let mut quick = self.clang("load for check", args, &source, &check.actual);
        quick.job.inputs.push(header.to_owned());
        quick.job.weight = 1;
        steps.push(quick);
        let compare = compare_step(&check.expected, &check.actual, check.exact);
        steps.push(compare.beside(self.step));
        steps
    }

    fn use_header(&self, header: &Path, depfile: &Path, suspects: &Path) -> Vec<Step> {
        let (dumps, ir) = (self.own_file(".dumps"), self.own_file(".ll"));
        let mut step = self.step.clone();
        let mut args = with_header(self.step.args(), header, self.cut.skipped);
        // These come before anything that removes a call.
        let level = self.step.args().iter().rfind(|arg| arg.begins("-O"));
        let is_optimised = level.is_some_and(|level| level != "-O0");
        let first = if is_optimised { "annotation2metadata" } else { "always-inline" };
        let dump = [join("-print-before=", first), join("-ir-dump-directory=", &dumps)];
        args.splice(1..1, dump.into_iter().flat_map(|option| ["-mllvm".into(), option]));
        *step.args_mut() = args;
        step.job.inputs.push(header.to_owned());
        step.job.outputs.push(ir.clone());
        step.job.renamed = Some((dumps, ir.clone()));
        step.job.weight = 2;
        let search = suspects_step(&ir, &self.pass.output, suspects).beside(self.step);
        let Some(wanted) = step.args().value("-dependency-file").map(PathBuf::from) else {
            return vec![step, search];
        };
        let rest = self.own_file(".d");
        step.replace_file(&wanted, &rest);
        let open = self.cut.open.iter().map(|header| (header.position, header.path.as_path()));
        let depfile = step.args().has("-sys-header-deps").then_some(depfile);
        let splice = builtin::splice_step(&wanted, &self.pass.source, open, depfile, &rest);
        vec![step, search, splice.beside(self.step)]
    }

    /// A run of clang on a work file. As standard input, the text goes into a precompiled header, and
    /// the work folder's name stays out.
    fn clang(&self, stage: &str, mut args: Vec<OsString>, source: &Path, output: &Path) -> Step {
        // The pass itself warns about its flags.
        args.extend(["-Wno-unknown-warning-option".into(), "-o".into(), output.into()]);
        args.extend(words(["-x", "cuda", "-"]));
        let mut step =
            Step::new(Role::Adapt, stage, self.step.job.action.clone()).beside(self.step);
        if let Some(clang) = step.as_command_mut() {
            (clang.args, clang.stdin) = (args, Some(source.to_owned()));
        }
        let job = &mut step.job;
        (job.inputs, job.outputs) = (vec![source.to_owned()], vec![output.to_owned()]);
        (job.caching, job.located, job.weight) = (Caching::Observed, false, self.step.job.weight);
        step
    }
}

fn words<const N: usize>(words: [&str; N]) -> [OsString; N] {
    words.map(OsString::from)
}

/// Not `-fno-validate-pch`, with which clang forgets `__COUNTER__` and defines each `-D` again.
fn with_header(args: &[OsString], header: &Path, skipped: usize) -> Vec<OsString> {
    let mut added = vec!["-include-pch".into(), header.into()];
    added.extend((skipped > 0).then(|| format!("-preamble-bytes={skipped},1").into()));
    [&args[..1], &added, &args[1..]].concat()
}
