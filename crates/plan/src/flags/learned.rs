//! The flags that take a value, from `nvcc --help`.

/// Their spellings, separated by spaces. A flag's line reads `--name <value> (-short)`.
pub fn with_values(help: &[u8]) -> String {
    let help = String::from_utf8_lossy(help);
    let mut names = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("--")) {
        let mut words = line.split_whitespace();
        let (long, value) = (words.next(), words.next());
        if value.is_some_and(|value| !value.starts_with(['-', '('])) {
            let short = words.next_back().and_then(|it| it.strip_prefix('(')?.strip_suffix(')'));
            names.extend(long.into_iter().chain(short.filter(|name| name.starts_with('-'))));
        }
    }
    names.join(" ")
}
