//! One run of one tool.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use warpcc_base::words::{Word, Words};

use std::sync::Arc;

use warpcc_action::{Bindings, Caching, Placement, Printed};
use warpcc_base::words::{file_name, join};
use warpcc_fatbin::Arch;

use super::titles;
use super::{Arg, Effects, Meaning, Piece, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Preprocess,
    /// cudafe++, which takes the device code out of the host's view.
    Split,
    /// cicc, or a clang pass for the GPU.
    DeviceCompile,
    Assemble,
    /// Packs images into a fatbin.
    Bundle,
    /// Packs images into LLVM's offload format.
    Package,
    HostCompile,
    Dependencies,
    DeviceLink,
    Link,
    /// One of warpcc's own steps between the compiler's.
    Adapt,
    /// Runs in order and uncached.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Program {
    Tool(PathBuf),
    Builtin(Builtin),
}

/// A step that warpcc does itself. It is a function of its arguments, so that a printed plan can
/// run it as `warpcc step NAME ARGS`.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    pub name: &'static str,
    pub run: fn(&[OsString]) -> Result<Printed, String>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: Kind,
    /// For messages and statistics: `ptxas`, `host compile`.
    pub name: String,
    /// The input that this step works on; none for steps of a link.
    pub source: Option<PathBuf>,
    pub arch: Option<Arch>,
    pub program: Program,
    pub syntax: Syntax,
    pub args: Vec<Arg>,
    pub env: Vec<(OsString, OsString)>,
    pub stdin: Option<PathBuf>,
    /// Files that it reads although no argument names them.
    pub includes: Vec<PathBuf>,
    /// A folder in which it writes one file under a name of its own, and the output that this becomes.
    pub renamed: Option<(PathBuf, PathBuf)>,
    pub effects: Effects,
    /// It runs after every earlier step and before every later one.
    pub in_order: bool,
    /// What the tool would do with a file that has its output's name.
    pub placement: Placement,
    pub caching: Caching,
    /// A guess at its running time, relative to other steps.
    pub weight: u32,
    pub is_precompiled_header: bool,
    pub resume: Option<Resume>,
    /// Its code may be taken from an earlier version that has the same IR.
    pub reuse: Option<Reuse>,
    /// The names that differ in another checkout.
    pub bindings: Arc<Bindings>,
}

/// How a step may be saved part-way, and resumed.
#[derive(Clone, Debug)]
pub struct Resume {
    /// The preprocessed input, or the preprocessor's source.
    pub text: PathBuf,
    /// Its images may serve other sources.
    pub is_shared: bool,
}

#[derive(Clone, Debug)]
pub struct Reuse {
    /// An output of a step that takes about as long as this one's front end.
    pub yardstick: Option<PathBuf>,
    pub is_forced: bool,
}

impl Kind {
    fn caching(self) -> Caching {
        match self {
            Self::Preprocess | Self::HostCompile | Self::DeviceCompile => Caching::Observed,
            Self::Split | Self::Assemble | Self::Bundle | Self::Package => Caching::Closed,
            Self::Dependencies | Self::Adapt => Caching::Closed,
            Self::DeviceLink | Self::Link | Self::Unknown => Caching::Never,
        }
    }

    fn weight(self) -> u32 {
        match self {
            Self::DeviceCompile => 10,
            Self::Split | Self::HostCompile => 8,
            Self::Preprocess | Self::Assemble | Self::DeviceLink | Self::Link => 3,
            _ => 1,
        }
    }

    pub fn is_link(self) -> bool {
        matches!(self, Self::DeviceLink | Self::Link)
    }
}

impl Builtin {
    /// `OPTIONS -o OUTPUT -- INPUTS`
    pub fn step<'a>(
        self,
        options: impl IntoIterator<Item: Into<OsString>>,
        output: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Step {
        let mut step = Step::new(Kind::Adapt, Syntax::Plain, Program::Builtin(self), &[]);
        step.args.extend(options.into_iter().map(Arg::other));
        let is_stdout = output == Path::new("-");
        step.push(
            Meaning::Output,
            if is_stdout { Piece::text("-") } else { Piece::output(output) },
        );
        step.args.push(Arg::other("--"));
        step.args.extend(inputs.into_iter().map(Arg::input));
        step
    }
}

impl Step {
    /// The words are read here, once. Their files are still text.
    pub fn new(kind: Kind, syntax: Syntax, program: Program, words: &[OsString]) -> Self {
        let name = match &program {
            Program::Tool(path) => file_name(path).to_string_lossy().into_owned(),
            Program::Builtin(builtin) => builtin.name.into(),
        };
        let args = syntax.read(words);
        let arch = args.iter().rfind(|arg| arg.meaning == Meaning::Arch);
        let effects = Effects::of(syntax, &args);
        Self {
            placement: placement(kind, syntax, &name, words),
            kind,
            name,
            source: None,
            arch: arch.and_then(|arch| Arch::parse(arch.text().to_str()?)),
            program,
            syntax,
            effects,
            in_order: kind == Kind::Unknown || effects.shares_side_file,
            renamed: None,
            args,
            env: Vec::new(),
            stdin: None,
            includes: Vec::new(),
            caching: kind.caching(),
            weight: kind.weight(),
            is_precompiled_header: false,
            resume: None,
            reuse: None,
            bindings: Arc::default(),
        }
    }

    /// A step of warpcc's own making, with flags that are separated by spaces.
    pub fn tool(kind: Kind, syntax: Syntax, program: impl Into<PathBuf>, flags: &str) -> Self {
        let words: Vec<OsString> = flags.split_whitespace().map(OsString::from).collect();
        Self::new(kind, syntax, Program::Tool(program.into()), &words)
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Makes this step part of the work on `other`'s source and arch.
    #[must_use]
    pub fn beside(self, other: &Step) -> Self {
        Self {
            source: other.source.clone(),
            arch: other.arch,
            bindings: other.bindings.clone(),
            ..self
        }
    }

    /// `None` for a builtin.
    pub fn tool_path(&self) -> Option<&Path> {
        if let Program::Tool(path) = &self.program { Some(path) } else { None }
    }

    pub fn all(&self, meaning: Meaning) -> impl DoubleEndedIterator<Item = &Arg> {
        self.args.iter().filter(move |arg| arg.meaning == meaning)
    }

    pub fn has(&self, meaning: Meaning) -> bool {
        self.all(meaning).next().is_some()
    }

    /// Whether its output records lines of the source.
    pub fn has_lines(&self) -> bool {
        self.has(Meaning::Debug) || self.has(Meaning::LineInfo)
    }

    /// The value of the last such argument.
    pub fn value(&self, meaning: Meaning) -> Option<Cow<'_, OsStr>> {
        self.all(meaning).next_back().map(Arg::text)
    }

    /// The file that the last such argument names.
    pub fn file(&self, meaning: Meaning) -> Option<&Path> {
        let pieces = &self.all(meaning).next_back()?.value;
        pieces.iter().find_map(|piece| piece.as_input().or(piece.as_output()))
    }

    /// Replaces the value of the last such argument. Returns whether there is one.
    pub fn change(&mut self, meaning: Meaning, value: Piece) -> bool {
        let arg = self.args.iter_mut().rfind(|arg| arg.meaning == meaning);
        arg.map(|arg| arg.value = vec![value]).is_some()
    }

    pub fn push(&mut self, meaning: Meaning, value: Piece) {
        self.args.push(self.syntax.arg(meaning, value));
    }

    /// Adds an argument ahead of all others, but for clang's `-cc1`.
    pub fn prepend(&mut self, meaning: Meaning, value: Piece) {
        self.args.insert(usize::from(self.is_clang_pass()), self.syntax.arg(meaning, value));
    }

    /// Appends flags that warpcc only carries, or that come from the user.
    pub fn add_flags(&mut self, words: impl IntoIterator<Item: Into<OsString>>) {
        let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        self.args.extend(self.syntax.read(&words));
    }

    pub fn remove(&mut self, meaning: Meaning) {
        self.args.retain(|arg| arg.meaning != meaning);
    }

    pub fn words(&self) -> Vec<OsString> {
        self.args.iter().flat_map(Arg::words).collect()
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> + Clone {
        self.args.iter().flat_map(|arg| &arg.value)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let unnamed = self.stdin.iter().chain(&self.includes).map(PathBuf::as_path);
        self.pieces().filter_map(Piece::as_input).chain(unnamed)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Path> + Clone {
        let renamed = self.renamed.iter().map(|(_, output)| output.as_path());
        self.pieces().filter_map(Piece::as_output).chain(renamed)
    }

    pub fn reads(&self, file: &Path) -> bool {
        self.inputs().any(|input| input.as_os_str() == file.as_os_str())
    }

    pub fn writes(&self, file: &Path) -> bool {
        self.outputs().any(|output| output.as_os_str() == file.as_os_str())
    }

    /// The step's main output file.
    pub fn output(&self) -> Option<&Path> {
        self.file(Meaning::Output)
    }

    /// Makes the step use `new` wherever it used `old`.
    pub fn replace_file(&mut self, old: &Path, new: &Path) {
        let pieces = self.args.iter_mut().flat_map(|arg| &mut arg.value);
        let named = pieces.filter_map(|piece| match piece {
            Piece::Input(file) | Piece::Output(file) => Some(file),
            Piece::Text(_) => None,
        });
        for file in named.chain(&mut self.stdin).chain(&mut self.includes) {
            if file == old {
                new.clone_into(file);
            }
        }
    }

    /// As nvcc tells its preprocessor.
    pub fn cuda_release(&self) -> Option<(u32, u32)> {
        let words = self.words();
        let number =
            |name| words.iter().find_map(|it| OsStr::to_str(it.after(name)?)?.parse().ok());
        number("-D__CUDACC_VER_MAJOR__=").zip(number("-D__CUDACC_VER_MINOR__="))
    }

    /// Whether the tests have shown that release's front ends to do nothing with a source's name but
    /// copy it until they reach its own text, and its cicc to make equal PTX of equal IR.
    pub fn is_of_tested_release(&self) -> bool {
        self.cuda_release().is_some_and(|release| ((12, 9)..=(13, 5)).contains(&release))
    }

    /// Makes a clang pass write its IR too, before anything has removed a call.
    pub fn dump_ir(&mut self, folder: PathBuf, ir: PathBuf) {
        let is_optimised = self.value(Meaning::Optimisation).is_some_and(|level| *level != *"0");
        let first = if is_optimised { "annotation2metadata" } else { "always-inline" };
        let dump = [join("-print-before=", first), join("-ir-dump-directory=", &folder)];
        let words = dump.into_iter().flat_map(|option| ["-mllvm".into(), option]);
        self.args.splice(1..1, words.map(|word| Arg::word(Meaning::IrDump, [Piece::Text(word)])));
        self.renamed = Some((folder, ir));
    }

    pub fn is_clang_pass(&self) -> bool {
        self.syntax == Syntax::ClangPass
    }

    pub fn writes_ptx(&self) -> bool {
        let is_other = [Meaning::EmitIr, Meaning::EmitOptixIr].iter().any(|it| self.has(*it));
        let is_lto = self.output().and_then(Path::extension).is_some_and(|it| it == "ltoir");
        self.kind == Kind::DeviceCompile
            && !is_other
            && !is_lto
            && (!self.is_clang_pass() || self.has(Meaning::EmitAssembly))
    }

    /// Which of its source's steps of this name it is: `sm_90`, `host`, or nothing.
    pub fn variant(&self) -> String {
        let side = if self.kind == Kind::Preprocess { "host" } else { "" };
        self.arch.map_or(side.into(), |arch| arch.to_string())
    }

    /// What it works on, as the user named it.
    pub fn subject(&self) -> String {
        let subject = self.source.as_deref().or(self.output().filter(|_| self.kind == Kind::Link));
        subject.map(|path| path.display().to_string()).unwrap_or_default()
    }

    /// Its name for a user.
    pub fn title(&self) -> &str {
        titles::of(&self.name)
    }

    /// `ptxas sm_90 saxpy.cu`
    pub fn label(&self) -> String {
        let mut parts = vec![self.title().into(), self.variant(), self.subject()];
        parts.retain(|part| !part.is_empty());
        parts.join(" ")
    }
}

/// Most tools open their output and write. clang renames a new file, `as` first removes a file
/// that is not empty, and nvcc removes an archive.
fn placement(kind: Kind, syntax: Syntax, program: &str, words: &[OsString]) -> Placement {
    match syntax {
        Syntax::ClangPass if words.has("-cc1as") || words.has("-fno-temp-file") => {
            Placement::Overwrite
        }
        Syntax::ClangPass => Placement::Replace,
        Syntax::Plain if words.first().is_some_and(|first| first == "cr") => Placement::Replace,
        Syntax::Gnu if program.contains("clang") => Placement::Replace,
        Syntax::Gnu if kind == Kind::HostCompile && !words.has("-S") => {
            Placement::ReplaceUnlessEmpty
        }
        _ => Placement::Overwrite,
    }
}
