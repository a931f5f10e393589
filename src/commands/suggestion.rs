//! What `warpcc stats` was meant to be.

use std::ffi::OsStr;

use warpcc_driver::{Environment, Error, Result};

const LEAST_SIMILARITY: f64 = 0.6;

/// Plain `warpcc` is also a clang, so only a bare word that names no file or program is refused.
pub fn refuse(first: &OsStr, root: fn() -> clap::Command, environment: &Environment) -> Result<()> {
    let is_word = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphabetic() || c == '-')
    };
    let Some(word) = first.to_str().filter(is_word) else { return Ok(()) };
    let mut folders = std::env::split_paths(environment.var("PATH").unwrap_or_default());
    if environment.cwd.join(word).is_file()
        || folders.any(|folder| folder.join(word).is_file())
        || warpcc_driver::dialect_of(first).is_some()
    {
        return Ok(());
    }
    let mut choices = vec![("nvcc".to_owned(), "nvcc".to_owned())];
    choices.push(("clang".to_owned(), "clang++".to_owned()));
    choices.push(("version".to_owned(), "--version".to_owned()));
    for command in root().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        choices.push((name.to_owned(), name.to_owned()));
        let inner = command.get_subcommands().map(clap::Command::get_name);
        choices.extend(inner.map(|inner| (inner.to_owned(), format!("{name} {inner}"))));
    }
    let typed = word.to_ascii_lowercase();
    let scored = choices.iter().rev().map(|(name, line)| {
        let is_start = typed.len() >= 3 && name.starts_with(&typed);
        let similarity = strsim::normalized_damerau_levenshtein(&typed, name);
        (if is_start { similarity.max(LEAST_SIMILARITY) } else { similarity }, line)
    });
    let best = scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|it| it.0 >= LEAST_SIMILARITY);
    let error = Error::new(format!("'{word}' is not a warpcc command, a compiler or a file"));
    Err(match best {
        Some((_, line)) => error.hint(format!("did you mean `warpcc {line}`?")),
        None => error.hint("`warpcc --help` lists the commands"),
    })
}
