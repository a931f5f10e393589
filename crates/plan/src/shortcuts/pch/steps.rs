//! The steps that build a header, check it, and make a pass use it.

use std::path::{Path, PathBuf};

use warpcc_action::WORK;
use warpcc_base::words::{Word, contains, fingerprint, word};

use super::fixed::audit_step;
use super::ir_checks::{compare_step, suspects_step};
use super::pass::Pass;
use super::prefix::Cut;
use super::search::Origin;
use super::text::{ANY_FOLDER, splice_step, text_step};
use crate::fixed::Fixed;
use crate::model::{Arg, Effects, Kind, Meaning, Piece, Step};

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
    pub checked: Vec<PathBuf>,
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
        let digest = audit.outputs().collect();
        steps.push(audit);
        steps.extend(check.iter().flat_map(|check| self.check(&text, &header, check)));
        let checked = steps.iter().filter_map(Step::output).map(PathBuf::from).collect();
        let suspects = self.own_file(".suspects");
        steps.extend(self.use_header(&header, &depfile, &suspects));
        (steps, Files { header, check, checked, digest, suspects })
    }

    fn own_file(&self, ending: &str) -> PathBuf {
        let mut name = self.pass.output.clone().into_os_string();
        name.push(ending);
        name.into()
    }

    fn build(&self, text: &[u8], header: &Path, depfile: &Path) -> Vec<Step> {
        let (write, source) = text_step(text);
        let mut build = self.clang("precompile", &source, header, |build| {
            build.add_flags([
                "-emit-pch",
                "-fno-pch-timestamp",
                "-sys-header-deps",
                "-MT",
                "header",
            ]);
            build.push(Meaning::Depfile, Piece::output(depfile));
            build.add_flags(
                self.has_only_host_templates(text).then_some("-fpch-instantiate-templates"),
            );
        });
        build.is_precompiled_header = true;
        // clang puts the text's name in the working folder, as `PWD` spells it.
        build.env.push(("PWD".into(), ANY_FOLDER.into()));
        vec![write.beside(self.step), build]
    }

    fn audit(&self, text: &[u8], header: &Path, depfile: &Path) -> Step {
        let args = self.pass.shared.iter().filter(|arg| arg.meaning != Meaning::UserFolder);
        let words: Vec<_> = args.flat_map(Arg::words).filter(|word| !word.begins("/")).collect();
        let own: Vec<_> = words.iter().map(|word| word.as_encoded_bytes()).chain([text]).collect();
        let guards = self.cut.open.iter().filter_map(|open| open.guard.as_deref());
        audit_step(header, depfile, (self.fixed, &self.step.bindings), &own.join(&b' '), guards)
            .beside(self.step)
    }

    /// Instantiating the header's templates early changes the order in which they are emitted, which
    /// cannot show if the pass emits none. clang makes device code of `<complex>`, and of `std::min`
    /// before C++14.
    fn has_only_host_templates(&self, text: &[u8]) -> bool {
        let standard = self.step.value(Meaning::Standard).unwrap_or_default();
        self.step.kind == Kind::DeviceCompile
            && self.cut.origin == Origin::Known
            && !contains(text, "<complex>")
            && !["98", "03", "0x", "11"].iter().any(|old| standard.has(old))
    }

    fn check(&self, text: &[u8], header: &Path, check: &Check) -> Vec<Step> {
        let (write, source) = text_step(&[text, PROBE.as_bytes()].concat());
        let mut steps = vec![write.beside(self.step)];
        let flags = ["-emit-llvm", "-disable-llvm-passes", "-cuid=0", "-fdebug-compilation-dir=."];
        let to_ir = |step: &mut Step| step.add_flags(flags);
        if check.exact {
            steps.push(self.clang("parse for check", &source, &check.expected, to_ir));
        }
        let mut quick = self.clang("load for check", &source, &check.actual, to_ir);
        give_header(&mut quick, header, text.len());
        steps.push(Step { weight: 1, ..quick });
        let compare = compare_step(&check.expected, &check.actual, check.exact);
        steps.push(compare.beside(self.step));
        steps
    }

    fn use_header(&self, header: &Path, depfile: &Path, suspects: &Path) -> Vec<Step> {
        let (dumps, ir) = (self.own_file(".dumps"), self.own_file(".ll"));
        let mut step = self.step.clone();
        give_header(&mut step, header, self.cut.skipped);
        step.dump_ir(dumps, ir.clone());
        step.weight = 2;
        let search = suspects_step(&ir, &self.pass.output, suspects).beside(self.step);
        let Some(wanted) = step.file(Meaning::Depfile).map(PathBuf::from) else {
            return vec![step, search];
        };
        let rest = self.own_file(".d");
        step.replace_file(&wanted, &rest);
        let open = self.cut.open.iter().map(|header| (header.position, header.path.as_path()));
        let depfile = step.has(Meaning::SystemDependencies).then_some(depfile);
        let splice = splice_step(&wanted, &self.pass.source, open, depfile, &rest);
        vec![step, search, splice.beside(self.step)]
    }

    /// A run of clang on a work file. As standard input, the text goes into a precompiled header, and
    /// the work folder's name stays out.
    fn clang(&self, name: &str, source: &Path, output: &Path, ask: impl Fn(&mut Step)) -> Step {
        let (args, stdin) = (self.pass.shared.clone(), Some(source.to_owned()));
        let mut step = Step { kind: Kind::Adapt, args, stdin, ..self.step.clone() }.named(name);
        step.effects = Effects::default();
        ask(&mut step);
        step.push(Meaning::Output, Piece::output(output));
        // The pass itself warns about its flags.
        step.add_flags(["-Wno-unknown-warning-option", "-x", "cuda", "-"]);
        step
    }
}

/// Not `-fno-validate-pch`, with which clang forgets `__COUNTER__` and defines each `-D` again.
fn give_header(pass: &mut Step, header: &Path, skipped: usize) {
    if skipped > 0 {
        pass.prepend(Meaning::Preamble, Piece::text(format!("{skipped},1")));
    }
    pass.prepend(Meaning::PrecompiledHeader, Piece::input(header));
}
