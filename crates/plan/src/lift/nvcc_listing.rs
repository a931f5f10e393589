//! The text of nvcc's dry run.

use std::ffi::OsString;
use std::path::Path;

use memchr::memmem;
use warpcc_action::WORK;
use warpcc_base::Result;
use warpcc_base::words::{contains, join, replace, word};
use warpcc_toolkit::Layout;

use super::nvcc_names::Literals;
use crate::context::{Context, Folder};
use crate::flags::NVCC_FLAG_VARIABLES;
use crate::model::Delivery;
use crate::shell::{self, quote_if_needed};

pub const MARK: &[u8] = b"#$ ";

/// What nvcc's profile sets for the programs that it runs.
pub type Variables = Vec<(OsString, OsString)>;

/// A dry run's text, sorted by kind.
#[derive(Default)]
pub struct Listing {
    pub variables: Variables,
    pub commands: Vec<Vec<u8>>,
    pub messages: Vec<u8>,
}

impl Listing {
    pub fn read(text: &[u8], literals: &Literals) -> Self {
        let mut listing = Self::default();
        for line in shell::logical_lines(text, |_| false) {
            let Some(line) = line.strip_prefix(MARK) else {
                listing.messages.extend(literals.restore(line).as_encoded_bytes());
                listing.messages.push(b'\n');
                continue;
            };
            let name = line
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
                .count();
            if line.get(name) == Some(&b'=') {
                let (name, value) = (word(&line[..name]), literals.restore(&line[name + 1..]));
                listing.variables.retain(|(earlier, _)| earlier != name);
                listing.variables.push((name.to_owned(), value));
            } else if !line.starts_with(b"rm ") {
                listing.commands.push(line.to_vec());
            }
        }
        listing.variables.retain(|(name, _)| !NVCC_FLAG_VARIABLES.iter().any(|own| name == own));
        listing
    }

    /// `ar` adds to an archive that is already there. nvcc removes that one, without listing the step.
    pub fn stage_archive(&mut self, literals: &Literals) -> Option<Delivery> {
        let line = self.commands.last_mut()?;
        let operation = memmem::find(line, b"\" cr ").filter(|_| line.starts_with(b"\""))?;
        let mut quotes = memchr::memchr_iter(b'"', line).filter(|index| *index > operation);
        let name = quotes.next()? + 1..quotes.next()?;
        let destination = literals.restore(&line[name.clone()]).into();
        let artifact = Path::new(WORK).join("archive.a");
        line.splice(name, artifact.as_os_str().as_encoded_bytes().iter().copied());
        Some(Delivery { artifact, destination, kept: false })
    }

    /// The nvcc of NVIDIA's wheels looks for libraries where the wheels have none.
    pub fn add_wheel_libraries(&mut self, context: &Context) -> Result<()> {
        let is_wheel = context.toolkit().is_ok_and(|toolkit| toolkit.layout == Layout::Wheel);
        let libraries = self.variables.iter_mut().find(|(name, _)| name == "LIBRARIES");
        let Some((_, libraries)) = libraries.filter(|_| is_wheel) else { return Ok(()) };
        let old = libraries.as_encoded_bytes().trim_ascii().to_vec();
        if old.is_empty() || !self.commands.iter().any(|line| memmem::find(line, &old).is_some()) {
            return Ok(());
        }
        let root = context.root(Folder::Standard)?;
        let quoted = |flag: &str, folder: &str| {
            quote_if_needed(join(flag, root.join(folder)).as_encoded_bytes())
        };
        let new = [old.as_slice(), b" ", &quoted("-L", "lib64")].concat();
        for line in &mut self.commands {
            *line = replace(line, &old, &new);
            if contains(line, " -nvvmpath=") {
                line.push(b' ');
                line.extend(quoted("-nvvmpath=", "nvvm"));
            }
        }
        *libraries = word(&new).to_owned();
        Ok(())
    }

    /// CMake looks for the other tools and the libraries under `TOP`, and finds the link command
    /// by the text of `LIBRARIES`, which must therefore be quoted as commands are.
    pub fn banner(&self, context: &Context) -> Result<Vec<u8>> {
        let mut banner = Vec::new();
        for (name, value) in &self.variables {
            let mut value = value.as_encoded_bytes().to_vec();
            if name == "TOP" && context.tools.shim.is_some() && context.toolkit().is_ok() {
                value = context.root(Folder::Standard)?.into_os_string().into_encoded_bytes();
            } else if name == "LIBRARIES" {
                value = requoted(&value).unwrap_or(value);
            }
            banner.extend([MARK, name.as_encoded_bytes(), b"=", &value, b"\n"].concat());
        }
        Ok(banner)
    }
}

fn requoted(text: &[u8]) -> Option<Vec<u8>> {
    let words = shell::split(text, &|_| Vec::new())?;
    let words = words.iter().map(|word| quote_if_needed(word.as_encoded_bytes()));
    Some(words.collect::<Vec<_>>().join(&b' '))
}
