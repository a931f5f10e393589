//! Which headers are fixed: clang's own, the standard library's and the toolkit's. No other is ever
//! precompiled.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use memchr::memmem;
use warpcc_base::words::{Word, Words, contains, fingerprint, join, word};

use super::directives::is_word;
use super::text::listed_files;
use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Builtin, Step};

pub const AUDIT: Builtin = Builtin { name: "check-headers", run: audit };

/// The files and folders of the C library and the toolkit. Other libraries are installed among them.
const NAMES: &str = include_str!("fixed_headers.txt");

/// These differ when a header is compiled apart from its source, or are not saved with it.
const UNSAVED: &[&str] = &["__BASE_FILE__", "__INCLUDE_LEVEL__", "pragma clang deprecated"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    /// clang's folders and the C++ library's, which hold nothing else.
    pub whole: Vec<PathBuf>,
    /// The C library's and the toolkit's, where only the listed names count.
    pub shared: Vec<PathBuf>,
}

impl Fixed {
    pub fn has(&self, file: &Path) -> bool {
        let is_listed = |top: &[u8]| NAMES.split_whitespace().any(|name| name.as_bytes() == top);
        let is_within_listed = |name: PathBuf| {
            name.ancestors().any(|part| is_listed(part.as_os_str().as_encoded_bytes()))
        };
        self.whole.iter().any(|folder| name_within(folder, file).is_some())
            || self.shared.iter().filter_map(|it| name_within(it, file)).any(is_within_listed)
    }
}

/// `None` if the file is elsewhere, or its path leads out of the folder again.
fn name_within(folder: &Path, file: &Path) -> Option<PathBuf> {
    let mut name = PathBuf::new();
    for part in file.strip_prefix(folder).ok()?.components() {
        match part {
            Component::ParentDir => name.pop().then_some(())?,
            part => name.push(part),
        }
    }
    Some(name)
}

/// Fails unless all that went into a header is fixed, and writes a digest of it. `own` is the flags
/// and directives that it was built with. `guards` are macros that a plain pass would have defined on
/// its way, so nothing may mention them.
pub fn audit_step<'a>(
    header: &Path,
    depfile: &Path,
    fixed: &Fixed,
    own: &[u8],
    guards: impl Iterator<Item = &'a [u8]>,
) -> Step {
    let mut options = vec![join("--own=", word(own))];
    options.extend(fixed.whole.iter().map(|folder| join("--whole=", folder)));
    options.extend(fixed.shared.iter().map(|folder| join("--shared=", folder)));
    options.extend(guards.map(|guard| join("--guard=", word(guard))));
    let output = header.with_extension(fingerprint(options.iter().map(OsString::as_os_str)));
    // The header stands for the files that it was made from.
    AUDIT.step(options, &output, [depfile, header])
}

fn audit(args: &[OsString]) -> Outcome {
    let (options, [depfile, _]) = split(args) else { return Err("name two files".into()) };
    let values = |flag| options.iter().filter_map(move |option| option.after(flag));
    let folders = |flag| values(flag).map(PathBuf::from).collect();
    let fixed = Fixed { whole: folders("--whole="), shared: folders("--shared=") };
    let mut digest = blake3::Hasher::new();
    let mut check = |text: &[u8]| {
        if let Some(guard) = values("--guard=").find(|it| has_word(text, it.as_encoded_bytes())) {
            return Err(format!(
                "it mentions {}, the guard of a project's header",
                guard.display()
            ));
        } else if let Some(part) = UNSAVED.iter().find(|part| contains(text, part)) {
            return Err(format!("clang cannot save its {part}"));
        }
        digest.update(text);
        Ok(())
    };
    check(options.value("--own").unwrap_or_default().as_encoded_bytes())?;
    for file in listed_files(&read(depfile)?).iter().filter(|file| !file.starts_with("/dev/null")) {
        if !fixed.has(file) {
            return Err(format!("it includes {}, which is not a fixed header", file.display()));
        }
        check(&read(file)?)?;
    }
    write_output(options, digest.finalize().to_hex().as_bytes().to_vec())
}

fn has_word(text: &[u8], word: &[u8]) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| !is_word(byte));
    memmem::find_iter(text, word).any(|at| {
        (is_edge(text[..at].last()) || text[..at].ends_with(b"-D"))
            && is_edge(text.get(at + word.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_libraries_among_the_fixed_ones_are_told_apart() {
        let (whole, shared) = (vec!["/usr/include/c++/12".into()], vec!["/usr/include".into()]);
        let fixed = Fixed { whole, shared };
        let has = |name: &str| fixed.has(&Path::new("/usr/include").join(name));
        for name in ["c++/12/vector", "stdio.h", "sys/time.h", "cub/block/../config.cuh"] {
            assert!(has(name), "{name}");
        }
        for name in ["Eigen/Core", "cudnn.h", "sys/acl.h", "cub/../z3.h", "c++/12/../../z3.h"] {
            assert!(!has(name), "{name}");
        }
    }
}
