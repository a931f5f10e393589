//! Readable names for symbols, the same from one build to the next.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};

/// Past this, a demangled name helps nobody, and a crafted one grows exponentially.
const LONGEST_NAME: usize = 1 << 16;

/// `void scale<float>(float*)`
pub fn signature(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new())
}

/// `scale<float>`
pub fn name(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// `scale` for `scale<float>`, and `Box::open` for `Box<int>::open<2>`.
pub fn template(name: &str) -> String {
    let mut depth = 0_usize;
    let is_outside = |c: &char| {
        let before = depth;
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

fn demangle(symbol: &str, options: DemangleOptions) -> String {
    let symbol = without_unit_id(symbol);
    let attempt = || {
        // Without the prefix, a C kernel named `f` would be read as the type `float`.
        let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
        let mut name = Bounded(String::new());
        parsed.structured_demangle(&mut name, &options).ok()?;
        Some(without_internal_namespaces(&name.0))
    };
    attempt().unwrap_or_else(|| symbol.to_owned())
}

/// In relocatable code, both compilers make a static kernel's symbol unique with a hash.
fn without_unit_id(symbol: &str) -> &str {
    let after_prefix = || {
        let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse().ok()?..)?.strip_prefix('_')
    };
    let marks = ["__intern__", ".intern.", "__static__", ".static."];
    let before_suffix = || {
        let (name, id) = marks.iter().find_map(|mark| symbol.rsplit_once(mark))?;
        id.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(name)
    };
    after_prefix().or_else(before_suffix).unwrap_or(symbol)
}

/// nvcc puts static names into a namespace that is named after a hash of the file.
fn without_internal_namespaces(name: &str) -> String {
    let mut parts = name.split("_INTERNAL_");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let has_hash = part.bytes().take_while(u8::is_ascii_hexdigit).count() == 8;
        match rest.strip_prefix("::").filter(|_| has_hash) {
            Some(rest) => plain += rest,
            None => plain.extend(["_INTERNAL_", part]),
        }
    }
    plain
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}
