//! Has clang read the headers of the build's own gcc. By itself it takes the newest gcc's, which
//! may be another's or not installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// None if the compiler cannot be asked. Headers that the flags rely on go under `folder`.
pub fn flags(compiler: &str, folder: &Path) -> Option<Vec<String>> {
    let ask = |question: &str| {
        let ran = Command::new(compiler).arg(question).output().ok()?;
        Some(String::from_utf8(ran.stdout).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
    };
    let start = PathBuf::from(ask("-print-file-name=crtbegin.o")?);
    let home = start.parent().filter(|home| home.is_absolute())?.canonicalize().ok()?;
    let target = ask("-dumpmachine")?;
    let own = folder.join(format!("{target}-{}", home.file_name()?.to_str()?));
    let mut flags =
        vec![format!("--target={target}"), format!("--gcc-install-dir={}", home.to_str()?)];
    flags.extend(lend_openmp_header(&home, &own));
    Some(flags)
}

/// clangd comes without an `omp.h`. The rest of gcc's own headers would not parse.
fn lend_openmp_header(gcc: &Path, folder: &Path) -> Option<String> {
    let header = Some(gcc.join("include/omp.h")).filter(|header| header.is_file())?;
    let text = format!(
        "// gcc's omp.h, less the attribute arguments that clang does not take.\n\
         #define __malloc__(...) __malloc__\n#include \"{}\"\n#undef __malloc__\n",
        header.to_str()?
    );
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("omp.h"), text)).ok()?;
    Some(format!("-idirafter{}", folder.to_str()?))
}
