//! One kernel's PTX or machine code as text, and its diff.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use warpcc_driver::toolkit::{Toolkit, Wish};
use warpcc_driver::{Environment, Error, Result};
use warpcc_fatbin::{Arch, Form};

use crate::output::{Report, printable, temporary_file};
use crate::{demangle, kernel_list};

const MOST_CANDIDATES: usize = 10;

pub struct Question<'a> {
    pub part: &'a str,
    pub form: Form,
    pub keeps: &'a dyn Fn(Arch) -> bool,
    pub environment: &'a Environment,
}

/// Whether `part` is in a kernel's readable name, blanks and case aside, or is its symbol.
pub fn matches(part: &str, signature: &str, symbol: &str) -> bool {
    symbol == part || squeezed(signature).contains(&squeezed(part))
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_lowercase()
}

impl Question<'_> {
    pub fn show(&self, out: &mut Report, file: &Path) -> Result<()> {
        let signature = self.choose(&[file])?;
        for ((arch, _), text) in self.texts(file, &signature)? {
            writeln!(out, "// {}: {}", self.label(arch), printable(&signature));
            text.lines().for_each(|line| writeln!(out, "{}", printable(line)));
        }
        Ok(())
    }

    pub fn diff(&self, out: &mut Report, old: &Path, new: &Path) -> Result<()> {
        // Chosen on each side alone, so that a kernel whose parameters changed still has a diff.
        let (old_name, new_name) = match (self.choose(&[old]), self.choose(&[new])) {
            (Ok(old), Ok(new)) if without_parameters(&old) == without_parameters(&new) => {
                (old, new)
            }
            _ => self.choose(&[old, new]).map(|only| (only.clone(), only))?,
        };
        let (olds, news) = (self.texts(old, &old_name)?, self.texts(new, &new_name)?);
        for key in olds.keys().chain(news.keys()).collect::<BTreeSet<_>>() {
            let [before, after] =
                [&olds, &news].map(|texts| texts.get(key).map_or(String::new(), |it| steady(it)));
            let label = self.label(key.0);
            if before == after {
                writeln!(out, "// {label}: {} is unchanged", printable(&new_name));
                continue;
            }
            writeln!(out, "--- {label}: {} (old)", printable(&old_name));
            writeln!(out, "+++ {label}: {} (new)", printable(&new_name));
            let diff = similar::TextDiff::configure()
                .timeout(std::time::Duration::from_secs(5))
                .diff_lines(&before, &after);
            let diff = diff.unified_diff().to_string();
            diff.lines().for_each(|line| writeln!(out, "{}", printable(line)));
        }
        Ok(())
    }

    fn label(&self, arch: Arch) -> String {
        if self.form == Form::Ptx { format!("compute_{}", arch.id()) } else { arch.to_string() }
    }

    /// The signature of the one kernel that is meant. A whole name beats the names that hold it.
    fn choose(&self, files: &[&Path]) -> Result<String> {
        let (mut whole, mut partial, mut images) = (BTreeSet::new(), BTreeSet::new(), 0);
        for file in files {
            kernel_list::images(file, self.form, &mut |unit, image, arch, contents| {
                if !(self.keeps)(arch) {
                    return Ok(());
                }
                images += 1;
                for kernel in image.kernels(contents).map_err(|it| unit.location.damaged(it))? {
                    let signature = demangle::signature(kernel.name);
                    if matches(self.part, &signature, kernel.name) {
                        let names = [&demangle::name(kernel.name), &signature];
                        let is_whole = names
                            .iter()
                            .any(|it| it.replace(' ', "") == self.part.replace(' ', ""));
                        (if is_whole { &mut whole } else { &mut partial }).insert(signature);
                    }
                }
                Ok(())
            })?;
        }
        let found = if whole.is_empty() { partial } else { whole };
        let (part, file) = (self.part, files[files.len() - 1].display());
        match found.first() {
            Some(only) if found.len() == 1 => Ok(only.clone()),
            Some(_) => {
                let names = found.iter().take(MOST_CANDIDATES);
                let names: String = names.map(|name| format!("\n  {}", printable(name))).collect();
                let more = if found.len() > MOST_CANDIDATES { "\n  ..." } else { "" };
                Err(Error::new(format!(
                    "'{part}' is in {} kernels' names:{names}{more}",
                    found.len()
                ))
                .hint("give more of the name"))
            }
            None if images == 0 => {
                let what = if self.form == Form::Ptx { "PTX" } else { "machine code" };
                Err(Error::new(format!("{file} holds no such {what}"))
                    .hint("`warpcc inspect` lists what a file holds"))
            }
            None => Err(no_such_kernel(part, files[files.len() - 1])),
        }
    }

    /// By arch, and by place where several sources have a kernel of this name with other code.
    fn texts(&self, file: &Path, signature: &str) -> Result<BTreeMap<(Arch, usize), String>> {
        let mut texts: BTreeMap<(Arch, usize), String> = BTreeMap::new();
        kernel_list::images(file, self.form, &mut |unit, image, arch, contents| {
            let is_wanted =
                |name: &str| (self.keeps)(arch) && demangle::signature(name) == signature;
            let damaged = |error| unit.location.damaged(error);
            let text = if self.form == Form::Ptx {
                let kernels = image.kernels(contents).map_err(damaged)?;
                let kernel = kernels.iter().find(|kernel| is_wanted(kernel.name));
                kernel.map(|kernel| indented(&String::from_utf8_lossy(kernel.code)))
            } else {
                let all = image.cubin(contents).and_then(|it| it.resources()).map_err(damaged)?;
                let kernel = all.iter().find(|it| is_wanted(it.kernel.name));
                kernel.map(|it| self.disassemble(contents, it.symbol_index)).transpose()?
            };
            let earlier: Vec<_> = texts.range((arch, 0)..=(arch, usize::MAX)).collect();
            if let Some(text) =
                text.filter(|new| earlier.iter().all(|(_, old)| steady(old) != steady(new)))
            {
                texts.insert((arch, earlier.len()), text);
            }
            Ok(())
        })?;
        Ok(texts)
    }

    fn disassemble(&self, cubin: &[u8], symbol: usize) -> Result<String> {
        let nvdisasm = self.nvdisasm()?;
        let file = temporary_file(cubin, &self.environment.temp_dir())?;
        let ran = Command::new(&nvdisasm)
            .args(["--print-code", "--cuda-function-index", &symbol.to_string()])
            .arg(file.path())
            .output()
            .map_err(|error| Error::io("run", &nvdisasm, error))?;
        if !ran.status.success() {
            let said = String::from_utf8_lossy(&ran.stderr);
            return Err(Error::new(format!("{} failed: {}", nvdisasm.display(), said.trim()))
                .hint("it must be as new as the toolkit that made the code"));
        }
        let text = String::from_utf8_lossy(&ran.stdout);
        let is_code = |line: &&str| line.starts_with("/*") || line.ends_with(':');
        let lines = text.lines().map(str::trim).filter(is_code);
        let lines = lines.skip_while(|line| !line.starts_with("/*"));
        Ok(lines
            .map(|line| match line.split_once("*/") {
                Some((address, instruction)) => {
                    format!("    {address}*/  {}\n", instruction.trim())
                }
                None => format!("{line}\n"),
            })
            .collect())
    }

    fn nvdisasm(&self) -> Result<PathBuf> {
        let of_toolkit = Toolkit::select_present(Wish::default(), self.environment)
            .and_then(|toolkit| toolkit.tool("nvdisasm"));
        of_toolkit.or_else(|error| {
            let named =
                self.environment.var("NVDISASM_PATH").map(|it| Path::new(it).join("nvdisasm"));
            let named = named.filter(|path| path.is_file());
            named.or_else(|| self.environment.programs("nvdisasm").next()).ok_or(error)
        })
    }
}

pub fn no_such_kernel(part: &str, file: &Path) -> Error {
    Error::new(format!("no kernel in {} has '{part}' in its name", file.display()))
        .hint("without --show, all of them are listed")
}

fn without_parameters(signature: &str) -> &str {
    signature.rsplit_once('(').map_or(signature, |(name, _)| name)
}

/// A fatbin stores PTX without its layout.
fn indented(ptx: &str) -> String {
    let lines = ptx.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let lines = lines.filter(|line| !line.is_empty()).map(|line| {
        let is_outer = line.ends_with(':') || line.starts_with(".entry") || line.len() == 1;
        format!("{}{line}\n", if is_outer { "" } else { "    " })
    });
    lines.collect()
}

/// Without what moves when code elsewhere changes: addresses, and the numbers of labels, which
/// run through a whole file.
fn steady(text: &str) -> String {
    const LABELS: [&str; 3] = [".L_x_", "$L__BB", "__local_depot"];
    let without_address = |line: &str| match line.trim_start().strip_prefix("/*") {
        Some(rest) => format!("    {}\n", rest.split_once("*/").map_or(rest, |it| it.1).trim()),
        None => format!("{line}\n"),
    };
    let mut text: String = text.lines().map(without_address).collect();
    for label in LABELS {
        let mut numbers = HashMap::new();
        let mut parts = text.split(label);
        let mut renumbered = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
            let next = numbers.len();
            let number = numbers.entry(&part[..part.len() - rest.len()]).or_insert(next);
            renumbered += &format!("{label}{number}{rest}");
        }
        text = renumbered;
    }
    text
}
