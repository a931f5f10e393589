//! Changes to a command line in words, with secrets left out.

use similar::{Algorithm, DiffTag};

const SECRET_WORDS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];

pub fn argument_changes(old: &[String], new: &[String]) -> Vec<String> {
    let [old, new] = [old, new].map(with_values);
    let shown = |flags: &[String]| {
        let flags = flags.iter().map(|flag| match flag.split_once('=') {
            _ if !is_secret(flag) => flag.clone(),
            Some((name, _)) if !name.contains("://") => format!("{name}=(hidden)"),
            _ => format!("{}://(hidden)", flag.split("://").next().unwrap_or_default()),
        });
        flags.collect::<Vec<_>>().join(" ")
    };
    let mut lines = Vec::new();
    if old[..1] != new[..1] {
        lines.push(format!("compiler changed: {} -> {}", old[0], new[0]));
    }
    let (old, new) = (&old[1..], &new[1..]);
    let edits = similar::capture_diff_slices(Algorithm::Myers, old, new);
    lines.extend(edits.iter().filter_map(|edit| {
        let (tag, before, after) = edit.as_tag_tuple();
        let (before, after) = (shown(&old[before]), shown(&new[after]));
        match tag {
            DiffTag::Equal => None,
            DiffTag::Delete => Some(format!("argument removed: {before}")),
            DiffTag::Insert => Some(format!("argument added: {after}")),
            DiffTag::Replace => Some(format!("argument changed: {before} -> {after}")),
        }
    }));
    lines
}

/// The compiler, then each flag with the word after it if that is plainly its value.
fn with_values(command: &[String]) -> Vec<String> {
    let mut flags = vec![command.first().cloned().unwrap_or_default()];
    let mut takes_value = false;
    for word in command.iter().skip(1) {
        match flags.last_mut().filter(|_| takes_value && !word.starts_with('-')) {
            Some(flag) => flag.extend([" ", word]),
            None => flags.push(word.clone()),
        }
        takes_value = word.starts_with('-') && !word.contains('=') && word != "-c";
    }
    flags
}

/// A value for a name that suggests a secret, or an address with a password in it.
pub fn is_secret(assignment: &str) -> bool {
    let (names, value) = assignment.rsplit_once('=').unwrap_or_default();
    // Such as `-DKEY_DIM=128`.
    let is_size = value.len() <= 3 && value.parse::<u16>().is_ok();
    (SECRET_WORDS.iter().any(|word| names.to_ascii_uppercase().contains(word)) && !is_size)
        || assignment.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_hidden_and_sizes_are_not() {
        let new =
            ["cc", "-Ihttps://u:pw@h/?a=b", "-DDB_PASS=pw", "-DKEY_DIM=128"].map(String::from);
        assert_eq!(
            super::argument_changes(&new[..1], &new),
            ["argument added: -Ihttps://(hidden) -DDB_PASS=(hidden) -DKEY_DIM=128"]
        );
    }
}
