//! `warpcc clangd`: a compilation database that clangd and clang-tidy accept.

mod database;
mod gcc;
mod host_flags;
mod nvcc;
mod translate;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpcc_driver::compatibility::parse_gpu;
use warpcc_driver::{Environment, Error, Result};

use self::translate::{PRELUDE, Translator, text};
use crate::console;
use crate::output::{Report, counted, printable, write_file};

/// clangd gives a header the command of a source with a like name or place. For `.cuh` files, it
/// chooses from this folder's database, which has only CUDA sources.
const CUDA_ONLY: &str = "cuda";
const CONFIGURATION: &str = ".clangd";

/// Translate a build's compile_commands.json for clangd and clang-tidy, and point clangd at it
#[derive(clap::Args)]
pub struct Clangd {
    /// The folder that holds compile_commands.json, or that file
    build_dir: PathBuf,
    /// Show the code as this GPU's pass sees it, such as sm_86 or H100
    #[arg(long)]
    gpu: Option<String>,
    /// Show the code as the host's pass sees it, without __CUDA_ARCH__
    #[arg(long)]
    host: bool,
}

impl Clangd {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let given: PathBuf = environment.cwd.join(&self.build_dir).components().collect();
        let original = if given.is_file() { given } else { given.join(database::FILE_NAME) };
        let gpu = self.gpu.as_deref().map(parse_gpu).transpose()?;
        let mut entries = database::read(&original)?;

        let folder = original.with_file_name("clangd");
        let mut translator = Translator::new(environment, &folder, gpu, self.host);
        let (mut cuda_sources, mut faults) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
        for entry in &mut entries {
            match translator.translate(entry) {
                Ok((arguments, is_cuda)) => {
                    entry.arguments = arguments;
                    cuda_sources.extend(is_cuda.then(|| entry.clone()));
                }
                Err(error) => faults.entry(error.to_string()).or_default().push(entry.file.clone()),
            }
        }

        let folder_name = folder.strip_prefix(&environment.cwd).unwrap_or(&folder);
        database::write(&folder, &entries)?;
        database::write(&folder.join(CUDA_ONLY), &cuda_sources)?;
        write_file(&folder.join(PRELUDE.0), PRELUDE.1.as_bytes())?;
        let mut out = Report::new();
        let (path, count) =
            (folder_name.join(database::FILE_NAME), counted(entries.len(), "command"));
        writeln!(out, "wrote {}: {count}, {} for CUDA", path.display(), cuda_sources.len());
        configure(&mut out, folder_name, environment)?;
        out.finish()?;
        for (fault, files) in &faults {
            let (count, first) = (counted(files.len(), "command"), printable(&files[0]));
            console::error(&Error::new(format!(
                "{count} left untranslated, as for {first}: {fault}"
            )));
        }
        Ok(if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The user's own file is never changed.
fn configure(out: &mut Report, folder: &Path, environment: &Environment) -> Result<()> {
    // A JSON string is also a YAML string.
    let quoted = |folder: &Path| text(folder).map(serde_json::Value::from);
    let setting = format!("CompilationDatabase: {}", quoted(folder)?);
    let lines = format!(
        r"CompileFlags:
  {setting}
Diagnostics:
  # nvcc allows a __shared__ variable whose type has a constructor, such as cuda::barrier,
  # and a register with a single % in inline PTX.
  Suppress: [shared_var_init, asm_invalid_escape]
---
If:
  PathMatch: .*\.cuh
CompileFlags:
  CompilationDatabase: {}
",
        quoted(&folder.join(CUDA_ONLY))?
    );
    let path = environment.cwd.join(CONFIGURATION);
    if path.symlink_metadata().is_err() {
        write_file(&path, lines.as_bytes())?;
        writeln!(out, "wrote {CONFIGURATION}, which points clangd there");
    } else if fs::read_to_string(&path)
        .is_ok_and(|it| it.lines().any(|line| line.trim() == setting))
    {
        writeln!(out, "{CONFIGURATION} already points clangd there");
    } else {
        write!(
            out,
            "{CONFIGURATION} exists and is left alone; add these lines to it:\n\n---\n{lines}"
        );
    }
    Ok(())
}
