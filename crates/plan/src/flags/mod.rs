//! From a command line to a [`Request`]. Nothing after this sees how a flag was spelled.

mod clang;
mod learned;
mod nvcc;
mod own;
pub(crate) mod response;
mod table;
#[cfg(test)]
mod tests;
mod traced;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use table::{Flag, Own, Row, Token};
use warpcc_base::words::{Word, word};
use warpcc_base::{Environment, Error, Result};
use warpcc_fatbin::{Arch, PtxVersion};

use crate::request::{
    ArchFlag, Dialect, Form, ImageFlag, Input, Mark, PtxasChoice, Request, Show, When,
};
use crate::tokens::{Shape, tokenize};

pub use own::{OWN_FLAGS, OwnFlag};
pub use traced::traced_args;

/// nvcc adds these to its command line. warpcc does so itself, and hides them from nvcc.
pub const NVCC_FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

const STREAMS: [&str; 3] = ["/dev/stdin", "/dev/fd/", "/proc/self/fd/"];

pub fn parse(dialect: Dialect, args: &[OsString], environment: &Environment) -> Result<Request> {
    parse_knowing(dialect, args, "", environment)
}

/// Reads an nvcc line again, with what that nvcc's `--help` says of its flags.
pub fn parse_with_help(
    args: &[OsString],
    help: &[u8],
    environment: &Environment,
) -> Result<Request> {
    parse_knowing(Dialect::Nvcc, args, &learned::with_values(help), environment)
}

fn parse_knowing(
    dialect: Dialect,
    args: &[OsString],
    with_values: &str,
    environment: &Environment,
) -> Result<Request> {
    let dialect_rows = match dialect {
        Dialect::Nvcc => nvcc::ROWS,
        Dialect::Clang => clang::ROWS,
    };
    let rows: Vec<Row> = own::rows().chain(dialect_rows.iter().copied()).collect();
    // Last, since the first of two equal spellings wins.
    let rows = [rows.as_slice(), &[(with_values, Shape::Value, Flag::Other)]].concat();
    let given = with_environment_flags(dialect, args, environment)?;
    let mut expanded = Vec::new();
    let mut expander = response::Expander::new(dialect, &rows, &environment.cwd);
    expander.expand(&given, &mut expanded)?;
    let tokens = tokenize(&expanded, &rows);

    let mut request = Request { dialect, links: true, ..Request::default() };
    request.controls.rules_file = environment.var("WARPCC_RULES").map(PathBuf::from);
    request.needs_help = dialect == Dialect::Nvcc && tokens.windows(2).any(is_ambiguous);
    request.inputs = inputs(dialect, &tokens);
    for token in &tokens {
        lower(&mut request, token)?;
    }
    if request.keep.is_some() {
        let folder = tokens.iter().rfind(|token| token.flag == Flag::KeepDir);
        request.keep = Some(folder.map(|token| token.value.into()).unwrap_or_default());
    }
    // Given nothing but headers, clang precompiles them.
    request.links &= request.has(Mark::ForLinker) || !request.inputs.iter().all(|it| it.is_header);
    if dialect == Dialect::Clang {
        // These have clang's driver keep a log of its steps.
        let log = environment.vars.keys().find(|name| name.begins("CC_PRINT_"));
        request.needs_compiler = request.needs_compiler.or(log.cloned());
    }
    request.args = planning_args(&request, &tokens);

    // Response files stay folded where they can: they may be there to keep the command short.
    let unexpanded = tokenize(&given, &rows);
    let takes_controls = dialect == Dialect::Clang && request.compiles_device_code();
    let is_dropped =
        |token: &&Token| is_own(dialect, token) && !(takes_controls && is_clangs_control(token));
    request.controls.has_own_flag = tokens.iter().filter(is_dropped).any(is_control);
    let dropped = |tokens: &[Token]| tokens.iter().filter(is_dropped).count();
    let is_long =
        || expanded.iter().map(|arg| arg.len()).sum::<usize>() > warpcc_action::LONGEST_LINE;
    let folded = (dialect == Dialect::Clang || is_long())
        && !expander.drained_pipe
        && dropped(&unexpanded) == dropped(&tokens);
    let direct = if folded { &unexpanded } else { &tokens };
    let direct = direct.iter().filter(|token| !is_dropped(token));
    request.direct_args = direct.flat_map(|token| compiler_words(dialect, token)).collect();
    let is_inert = |token: &&Token| matches!(token.flag, Flag::Own(Own::Explain | Own::Trace));
    let telling = tokens.iter().filter(|token| !is_inert(token));
    request.expanded_args = telling.flat_map(|token| token.words.to_vec()).collect();
    Ok(request)
}

/// Whether it matters if the second token is the value of the first.
fn is_ambiguous(pair: &[Token]) -> bool {
    let is_inert = matches!(pair[1].flag, Flag::Unknown | Flag::Other) && pair[1].words.len() == 1;
    pair[0].flag == Flag::Unknown && !pair[0].words[0].has("=") && !is_inert
}

/// A command line's flags that only warpcc knows, and the rest of it.
pub fn separate_own(dialect: Dialect, args: &[OsString]) -> [Vec<OsString>; 2] {
    let rows: Vec<Row> = own::rows().collect();
    let (mut own, mut rest) = (Vec::new(), Vec::new());
    for token in tokenize(args, &rows) {
        match token.flag {
            // It has chosen the nvcc, which must not be chosen again.
            Flag::Own(Own::Toolkit) if dialect == Dialect::Nvcc => {}
            Flag::Own(_) => own.extend_from_slice(token.words),
            _ => rest.extend_from_slice(token.words),
        }
    }
    [own, rest]
}

fn with_environment_flags(
    dialect: Dialect,
    args: &[OsString],
    environment: &Environment,
) -> Result<Vec<OsString>> {
    let [before, after] = NVCC_FLAG_VARIABLES.map(|name| match environment.var(name) {
        Some(flags) if dialect == Dialect::Nvcc => response::split_variable(flags),
        _ => Vec::new(),
    });
    let own = environment.var("WARPCC_FLAGS").unwrap_or_default();
    let own = shlex::bytes::split(own.as_encoded_bytes())
        .ok_or_else(|| Error::new("WARPCC_FLAGS has an unclosed quote"))?;
    let own = own.iter().map(|flag| word(flag).to_owned());
    Ok(before.into_iter().chain(args.iter().cloned()).chain(after).chain(own).collect())
}

fn inputs(dialect: Dialect, tokens: &[Token]) -> Vec<Input> {
    let (languages, extensions) = match dialect {
        Dialect::Nvcc => (nvcc::CUDA_LANGUAGES, nvcc::CUDA_EXTENSIONS),
        Dialect::Clang => (clang::CUDA_LANGUAGES, clang::CUDA_EXTENSIONS),
    };
    let is_any = |value: &OsStr, names: &[&str]| names.iter().any(|name| value == *name);
    // nvcc's -x covers every input; clang's covers those that follow it.
    let mut language = tokens
        .iter()
        .rfind(|token| dialect == Dialect::Nvcc && token.flag == Flag::Language)
        .map(|token| token.value);
    let mut inputs = Vec::new();
    for token in tokens {
        match token.flag {
            Flag::Language if dialect == Dialect::Clang => {
                language = Some(token.value).filter(|language| *language != "none");
            }
            Flag::Input => {
                let path = Path::new(token.value);
                let is_cuda = match language {
                    Some(language) => is_any(language, languages),
                    None => path.extension().is_some_and(|ending| is_any(ending, extensions)),
                };
                let is_header = match language {
                    Some(language) => language.has("-header"),
                    None => path.extension().is_some_and(|it| is_any(it, clang::HEADER_EXTENSIONS)),
                };
                inputs.push(Input { path: path.to_owned(), is_cuda, is_header });
            }
            _ => {}
        }
    }
    inputs
}

fn lower(request: &mut Request, token: &Token) -> Result<()> {
    let (value, first) = (token.value, &token.words[0]);
    if ["-l", "-Wl,", "-Xlinker"].iter().any(|flag| first.begins(flag)) {
        request.marks.push(Mark::ForLinker);
        let words = token.words.iter().flat_map(|list| response::split_list(list));
        let marks = words.filter_map(|word| clang::linker_mode(word.to_str()?));
        request.marks.extend(marks.filter(|_| request.dialect == Dialect::Clang));
    } else if clang::ABI_FLAGS.iter().any(|flag| first.begins(flag)) {
        request.abi_args.push(first.clone());
    }
    // Steps have no standard input, and a pipe can be read only once.
    if !matches!(token.flag, Flag::Output | Flag::Own(_)) {
        let stream = token.words.iter().find(|word| STREAMS.iter().any(|name| word.has(name)));
        request.needs_compiler = request.needs_compiler.take().or(stream.cloned());
    }
    match token.flag {
        Flag::Input if value == "-" => request.needs_compiler = Some(value.to_owned()),
        // A response file that is left does not exist.
        Flag::NeedsCompiler | Flag::ResponseFile => {
            request.needs_compiler = Some(token.words[0].clone())
        }
        Flag::Output => request.output = Some(value.into()),
        Flag::OutputDir => request.output_dir = Some(value.into()),
        Flag::StopsBeforeLink => request.links = false,
        // -M and -MM beat -MD and -MMD.
        Flag::Dependencies { only: false, .. } if request.dependencies.only => {}
        Flag::Dependencies { only, system } => {
            request.links &= !only;
            request.dependencies.only = only;
            request.dependencies.skip_system_headers = !system;
        }
        Flag::DependencyTarget => request.dependencies.target = Some(value.to_owned()),
        Flag::PhonyTargets => request.dependencies.phony_targets = true,
        Flag::Keep | Flag::SaveTemps => request.keep = Some(PathBuf::new()),
        Flag::NamesTemporaries => request.names_temporaries = true,
        Flag::Run => request.run = true,
        Flag::Verbose => request.verbose = true,
        Flag::DryRun => request.show = request.show.or(Some(Show::Commands)),
        Flag::NoColour => request.no_colour = true,
        Flag::CompilerArch => {
            request.archs.push(ArchFlag { name: value.to_string_lossy().into_owned(), add: true });
        }
        Flag::Arch { add } => {
            let names = value.to_string_lossy();
            request.archs.extend(names.split(',').map(|name| ArchFlag { name: name.into(), add }));
        }
        Flag::Relocatable(on) => request.relocatable = on,
        Flag::LlvmFormat(on) => request.llvm_format = Some(on),
        Flag::OpenMp(on) => request.openmp = on,
        Flag::OpenMpTargets => request.openmp_targets = value.has("nvptx"),
        Flag::Triple => request.bare_nvptx = value.begins("nvptx"),
        Flag::NoCudaHeaders => request.no_cuda_headers = true,
        Flag::UnitId => request.names_unit_id = true,
        Flag::CudaPath => request.cuda_path = Some(value.into()),
        Flag::FindsToolkit => request.search_args.extend_from_slice(token.words),
        Flag::CudaFeature => {
            request.controls.ptx_version = ptx_feature(value).or(request.controls.ptx_version);
        }
        Flag::Cpu => request.cpu = Arch::parse(&value.to_string_lossy()),
        Flag::Marks(mark) => {
            request.marks.push(mark);
            request.links &= mark != Mark::Preprocess;
            request.llvm_format =
                (mark == Mark::OffloadLto).then_some(true).or(request.llvm_format);
        }
        Flag::Own(own) => lower_own(request, own, token)?,
        _ => {}
    }
    Ok(())
}

fn lower_own(request: &mut Request, own: Own, token: &Token) -> Result<()> {
    let value = token.value;
    let text = value.to_string_lossy();
    let invalid = |expected: &str| {
        let written = token.words.join(OsStr::new(" "));
        Error::new(format!("invalid value in {}", written.display()))
            .hint(format!("expected {expected}"))
    };
    let controls = &mut request.controls;
    match own {
        Own::Sass(include) | Own::Ptx(include) => {
            let form = if matches!(own, Own::Sass(_)) { Form::Sass } else { Form::Ptx };
            for name in text.split(',') {
                let arch = Arch::parse(name);
                if arch.is_none() && name != "all" {
                    return Err(invalid("an arch such as sm_90, or all"));
                }
                controls.images.push(ImageFlag { form, include, arch });
            }
        }
        Own::PtxVersion => {
            let version = PtxVersion::parse(&text).filter(|version| version.minor < 10);
            controls.ptx_version = Some(version.ok_or_else(|| invalid("a version such as 7.8"))?);
        }
        Own::PtxasPath | Own::PtxasVersion => {
            let (arch, choice) = split_arch(value);
            let choice = match own {
                _ if choice.is_empty() => return Err(invalid("a value after the =")),
                Own::PtxasPath => PtxasChoice::Path(choice.into()),
                _ => PtxasChoice::Release(choice.to_string_lossy().into_owned()),
            };
            controls.ptxas.push((arch, choice));
        }
        Own::Rules => controls.rules_file = Some(value.into()),
        Own::Toolkit => request.toolkit = Some(value.to_owned()),
        Own::NoPch => request.no_pch = true,
        Own::ReuseDeviceCode => {
            request.reuse_device_code =
                When::parse(&text).ok_or_else(|| invalid("auto, always or never"))?;
        }
        Own::PrintPlan if value == "json" => request.show = Some(Show::Json),
        Own::PrintPlan => return Err(invalid("json")),
        Own::Explain => request.explain = true,
        Own::Trace => request.trace = Some(value.into()),
    }
    Ok(())
}

/// `sm_90=VALUE`, or a plain `VALUE` that may itself hold an `=`.
fn split_arch(value: &OsStr) -> (Option<Arch>, &OsStr) {
    let text = value.to_string_lossy();
    let split = text
        .split_once('=')
        .and_then(|(name, _)| Some((Some(Arch::parse(name)?), value.after(name)?.after("=")?)));
    split.unwrap_or((None, value))
}

fn ptx_feature(value: &OsStr) -> Option<PtxVersion> {
    PtxVersion::from_feature(value.to_str()?)
}

fn is_control(token: &Token) -> bool {
    use Own::{Ptx, PtxVersion, PtxasPath, PtxasVersion, Sass};
    match token.flag {
        Flag::Own(own) => matches!(own, Sass(_) | Ptx(_) | PtxVersion | PtxasPath | PtxasVersion),
        flag => flag == Flag::CudaFeature && ptx_feature(token.value).is_some(),
    }
}

/// Whether clang has this control too, as it is written here.
fn is_clangs_control(token: &Token) -> bool {
    let is_known = match token.flag {
        Flag::Own(Own::Ptx(_)) => !token.value.has(","),
        Flag::Own(Own::PtxasPath) => split_arch(token.value).0.is_none(),
        flag => flag == Flag::CudaFeature,
    };
    is_known && token.words.len() == 1
}

/// Whether the bare compiler would not know the flag, or might call it unused.
fn is_own(dialect: Dialect, token: &Token) -> bool {
    match token.flag {
        Flag::Own(_) => true,
        _ if is_control(token) => true,
        Flag::CudaPath | Flag::CudaFeature => dialect == Dialect::Nvcc,
        // clang calls --offload-jobs unused where there is nothing to run in parallel.
        Flag::Ignored => dialect == Dialect::Clang,
        _ => false,
    }
}

/// Some build systems quote a forwarding flag and its value as one word.
fn compiler_words(dialect: Dialect, token: &Token) -> Vec<OsString> {
    match token.words[0].after("-Xcompiler ") {
        Some(value) if dialect == Dialect::Nvcc => vec!["-Xcompiler".into(), value.to_owned()],
        _ => token.words.to_vec(),
    }
}

fn planning_args(request: &Request, tokens: &[Token]) -> Vec<OsString> {
    let last_cpu = tokens.iter().rposition(|token| token.flag == Flag::Cpu);
    let offloads = request.has_cuda_source() || request.offloads_openmp();
    let mut args = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.flag {
            Flag::Own(_) | Flag::Ignored | Flag::DryRun | Flag::CudaPath | Flag::Arch { .. } => {}
            Flag::Keep | Flag::KeepDir | Flag::NamesTemporaries => {}
            Flag::CudaFeature if ptx_feature(token.value).is_some() => {}
            Flag::Cpu if request.bare_nvptx && Some(index) != last_cpu => {}
            Flag::Cpu if request.bare_nvptx && token.value.is_empty() => {
                args.push("-march=generic".into())
            }
            Flag::HostOnly if offloads => {
                args.extend(["-Xarch_host".into(), token.words[0].clone()])
            }
            _ => args.extend(compiler_words(request.dialect, token)),
        }
    }
    args
}
