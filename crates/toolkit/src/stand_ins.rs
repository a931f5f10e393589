//! Stand-ins for headers that clang's CUDA prelude includes whether or not a toolkit has them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use warpcc_base::{Environment, Result};

use super::{Toolkit, links};

/// The folder in the cache that holds each set of them.
pub const STAND_INS: &str = "headers-v1";

/// Each header, with the standard headers that programs get through the real one.
const HEADERS: [(&str, &str); 2] = [
    // Part of cuRAND, which is a separate package.
    ("curand_mtgp32_kernel.h", "#include <stdlib.h>\n#include <string.h>\n"),
    // Gone since CUDA 13.
    ("texture_fetch_functions.h", ""),
];

/// A folder of stand-ins for headers that clang's CUDA prelude includes and this toolkit lacks.
/// Each gives way to a real header later on the include path.
pub fn folder(toolkit: &Toolkit, environment: &Environment) -> Result<Option<PathBuf>> {
    let missing: Vec<_> = HEADERS.iter().filter(|(name, _)| !toolkit.has_header(name)).collect();
    if missing.is_empty() {
        return Ok(None);
    }
    let stems: Vec<_> = missing.iter().map(|(name, _)| name.trim_end_matches(".h")).collect();
    let write_all = |dir: &Path| missing.iter().try_for_each(|(name, body)| write(dir, name, body));
    links::in_cache(&format!("{STAND_INS}/{}", stems.join("-")), environment, write_all).map(Some)
}

fn write(dir: &Path, name: &str, body: &str) -> io::Result<()> {
    let text = format!(
        "// warpcc's stand-in for a header that clang includes and this toolkit lacks.\n\
         #if __has_include_next(<{name}>)\n#include_next <{name}>\n#else\n{body}#endif\n"
    );
    let path = dir.join(name);
    if path.metadata().is_ok_and(|file| file.len() == text.len() as u64) {
        return Ok(());
    }
    fs::create_dir_all(dir)?;
    warpcc_exec::atomic::write(&path, 0o644, text.as_bytes())
}
