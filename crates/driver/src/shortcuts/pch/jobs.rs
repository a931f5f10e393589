//! The steps that build a header, check it, and make a pass use it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_jobs::{Caching, WORK};

use super::pass::Pass;
use super::prefix::Cut;
use super::search::Origin;
use crate::plan::{Role, Step};
use crate::steps::pch::ANY_FOLDER;
use crate::steps::pch::{self as builtin};
use crate::steps::pch_checks::{compare_step, lambdas_step, names_step};
use crate::words::{Word, Words, contains, fingerprint, join, word};

pub const COUNT: &str = "compiles redone without a precompiled header";

/// Follows the headers in a check, to show the state that they leave behind.
const PROBE: &str = r#"#pragma clang diagnostic ignored "-Weverything"
struct warpcc_layout { char a; double b; };
double warpcc_unmarked(warpcc_layout* p, double x) { return p->b * x + __COUNTER__; }
__attribute__((device))
double warpcc_device(warpcc_layout* p, double x) { return p->b * x + __COUNTER__; }
"#;

/// The work files of one header. Their names are part of its key, so they say nothing of the source.
#[derive(Clone, Debug)]
pub struct Files {
    pub header: PathBuf,
    pub depfile: PathBuf,
    pub check: Option<Check>,
    /// An output of each step that judges the header.
    pub verdicts: Vec<PathBuf>,
}

/// The headers and the probe, compiled without the header and with it.
#[derive(Clone, Debug)]
pub struct Check {
    pub expected: PathBuf,
    pub expected_depfile: PathBuf,
    pub actual: PathBuf,
    /// False if `expected` was made for another arch.
    pub exact: bool,
}

pub struct Builder<'a> {
    pub step: &'a Step,
    pub pass: &'a Pass,
    pub cut: &'a Cut,
}

impl Builder<'_> {
    /// The steps to run in the pass's place. `sample` is another arch's check of the same text.
    pub fn steps(&self, sample: Option<&Check>) -> (Vec<Step>, Files) {
        let text = self.cut.text();
        let stem = format!("header-{}", fingerprint([self.pass.family.as_ref(), word(&text)]));
        let file = |ending: &str| Path::new(WORK).join(format!("{stem}.{ending}"));
        let check = (self.cut.origin > Origin::Known).then(|| {
            let own = Check {
                expected: file("expected.ll"),
                expected_depfile: file("expected.d"),
                actual: file("actual.ll"),
                exact: true,
            };
            match sample.filter(|_| self.cut.origin == Origin::Library) {
                Some(sample) => Check { actual: own.actual, exact: false, ..sample.clone() },
                None => own,
            }
        });
        let mut files =
            Files { header: file("pch"), depfile: file("d"), check, verdicts: Vec::new() };

        let mut steps = self.build(&text, &files);
        if let Some(check) = &files.check {
            steps.extend(self.check(&text, &files.header, check));
        }
        files.verdicts = steps.iter().map(|step| step.job.outputs[0].clone()).collect();
        steps.extend(self.use_header(&files));
        steps.push(names_step(&self.pass.output).beside(self.step));
        steps.iter_mut().for_each(|step| step.shortcut = Some(COUNT));
        (steps, files)
    }

    fn build(&self, text: &[u8], files: &Files) -> Vec<Step> {
        let (write, source) = builtin::text_step(text);
        let mut args = self.pass.shared.clone();
        args.extend(words(["-emit-pch", "-fno-pch-timestamp"]));
        args.extend(
            self.has_only_host_templates(text).then(|| "-fpch-instantiate-templates".into()),
        );
        args.extend(depfile_args(&files.depfile));
        let mut build = self.clang("precompile", args, &source, &files.header);
        build.job.outputs.push(files.depfile.clone());
        build.job.is_read_often = true;
        // clang puts the text's name in the working folder, as `PWD` spells it.
        if let Some(clang) = build.as_command_mut() {
            clang.env.push(("PWD".into(), ANY_FOLDER.into()));
        }
        vec![write.beside(self.step), build]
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
            steps.push(self.parse_plainly(args.clone(), &source, check));
            let (mut args, output) = (self.pass.shared.clone(), header.with_extension("ii"));
            args.extend(words(["-E", "-P"]));
            steps.push(self.clang("preprocess for check", args, &source, &output));
            steps.push(lambdas_step(&output).beside(self.step));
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

    fn parse_plainly(&self, mut args: Vec<OsString>, source: &Path, check: &Check) -> Step {
        // A precompiled header's static variable may be initialised where it is first mentioned, not
        // where it is defined, which the IR of the headers alone does not show.
        args.iter_mut().filter(|arg| *arg == "-w").for_each(|arg| *arg = "-Wno-everything".into());
        args.extend(words(["-Werror=global-constructors", "-sys-header-deps"]));
        args.extend(depfile_args(&check.expected_depfile));
        let mut step = self.clang("parse for check", args, source, &check.expected);
        step.job.outputs.push(check.expected_depfile.clone());
        step
    }

    fn use_header(&self, files: &Files) -> Vec<Step> {
        let mut step = self.step.clone();
        *step.args_mut() = with_header(self.step.args(), &files.header, self.cut.skipped);
        step.job.inputs.push(files.header.clone());
        step.job.weight = 2;
        let Some(wanted) = step.args().value("-dependency-file").map(PathBuf::from) else {
            return vec![step];
        };
        let rest = PathBuf::from(join(&wanted.to_string_lossy(), ".rest"));
        step.replace_file(&wanted, &rest);
        let open = self.cut.open.iter().map(|header| (header.position, header.path.as_path()));
        let splice = builtin::splice_step(&wanted, &self.pass.source, open, &files.depfile, &rest);
        vec![step, splice.beside(self.step)]
    }

    /// A run of clang on a work file. As standard input, the text goes into a precompiled header, and
    /// the work folder's name stays out.
    fn clang(&self, stage: &str, mut args: Vec<OsString>, source: &Path, output: &Path) -> Step {
        args.extend(["-o".into(), output.into()]);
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

fn depfile_args(depfile: &Path) -> [OsString; 4] {
    ["-dependency-file".into(), depfile.into(), "-MT".into(), "header".into()]
}

/// Not `-fno-validate-pch`, with which clang forgets `__COUNTER__` and defines each `-D` again.
fn with_header(args: &[OsString], header: &Path, skipped: usize) -> Vec<OsString> {
    let mut added = vec!["-include-pch".into(), header.into()];
    added.extend((skipped > 0).then(|| format!("-preamble-bytes={skipped},1").into()));
    [&args[..1], &added, &args[1..]].concat()
}
