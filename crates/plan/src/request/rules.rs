//! The rules file: ptxas, its flags and the PTX version, by source glob and arch.

use std::io::Read;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use toml::Spanned;
use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, PtxVersion};
use warpcc_toolkit::Version;

use super::{PtxasChoice, Setting};

const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Rule {
    /// Either list, when empty, covers everything.
    sources: Vec<GlobMatcher>,
    archs: Vec<Arch>,
    pub setting: Setting,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenFile {
    version: Option<Spanned<u32>>,
    #[serde(default)]
    rule: Vec<Spanned<WrittenRule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct WrittenRule {
    source: Option<Spanned<Strings>>,
    arch: Option<Spanned<Strings>>,
    ptxas: Option<PathBuf>,
    ptxas_version: Option<Spanned<String>>,
    #[serde(default)]
    ptxas_flags: Vec<String>,
    ptx_version: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Strings {
    One(String),
    Many(Vec<String>),
}

/// What is wrong, and where in the text.
type Fault = (Range<usize>, String);

pub fn load(file: &Path, cwd: &Path) -> Result<Vec<Rule>> {
    let path = cwd.join(file);
    let mut text = String::new();
    std::fs::File::open(&path)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| Error::io("read rules file", file, error))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(Error::new(format!(
            "rules file {} is larger than {} MB",
            file.display(),
            MAX_BYTES >> 20
        )));
    }
    parse(&text, &tidy(path.parent().unwrap_or(cwd))).map_err(|(span, message)| {
        let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        Error::new(format!("{}:{line}: {message}", file.display()))
    })
}

fn parse(text: &str, folder: &Path) -> std::result::Result<Vec<Rule>, Fault> {
    let file: WrittenFile = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), error.message().to_owned()))?;
    if let Some(version) = file.version.filter(|version| *version.get_ref() != FORMAT_VERSION) {
        return Err((
            version.span(),
            format!("this warpcc reads rules files of version {FORMAT_VERSION}"),
        ));
    }
    file.rule.into_iter().map(|rule| Rule::new(rule, folder)).collect()
}

impl Rule {
    fn new(written: Spanned<WrittenRule>, folder: &Path) -> std::result::Result<Self, Fault> {
        let span = written.span();
        let written = written.into_inner();
        let ptxas = match (written.ptxas, written.ptxas_version) {
            (Some(_), Some(version)) => {
                return Err((
                    version.span(),
                    "a rule takes ptxas or ptxas-version, not both".into(),
                ));
            }
            (Some(path), None) => Some(PtxasChoice::Path(folder.join(path))),
            (None, Some(version)) => {
                checked(&version, Version::parse, "a CUDA release such as \"12.2\"")?;
                Some(PtxasChoice::Release(version.into_inner()))
            }
            (None, None) => None,
        };
        let ptx_version = written
            .ptx_version
            .map(|version| checked(&version, PtxVersion::parse, "a PTX version such as \"7.8\""));
        let ptxas_flags = written.ptxas_flags.into_iter().map(Into::into).collect();
        let setting = Setting { ptxas, ptxas_flags, ptx_version: ptx_version.transpose()? };
        if setting == Setting::default() {
            return Err((
                span,
                "this rule sets none of ptxas, ptxas-version, ptxas-flags and ptx-version".into(),
            ));
        }
        Ok(Self {
            sources: each(written.source, |pattern| glob(pattern, folder), "a valid glob")?,
            archs: each(written.arch, Arch::parse, "an arch such as \"sm_90\"")?,
            setting,
        })
    }

    /// Whether it covers this source by name. No archs stands for any.
    pub fn singles_out(&self, source: &Path, archs: &[Arch]) -> bool {
        let archs = if archs.is_empty() { &self.archs } else { archs };
        !self.sources.is_empty() && self.covers(Some(source), archs)
    }

    /// `source` is absolute.
    pub fn covers(&self, source: Option<&Path>, archs: &[Arch]) -> bool {
        let matches = |path: &Path| self.sources.iter().any(|glob| glob.is_match(path));
        let by_any_name =
            |path| matches(&tidy(path)) || path.canonicalize().is_ok_and(|real| matches(&real));
        (self.archs.is_empty() || archs.iter().any(|arch| self.archs.contains(arch)))
            && (self.sources.is_empty() || source.is_some_and(by_any_name))
    }
}

fn checked<T>(
    text: &Spanned<String>,
    read: impl Fn(&str) -> Option<T>,
    expected: &str,
) -> std::result::Result<T, Fault> {
    read(text.get_ref())
        .ok_or_else(|| (text.span(), format!("\"{}\" is not {expected}", text.get_ref())))
}

fn each<T>(
    list: Option<Spanned<Strings>>,
    read: impl Fn(&str) -> Option<T>,
    expected: &str,
) -> std::result::Result<Vec<T>, Fault> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let span = list.span();
    let items = match list.into_inner() {
        Strings::One(item) => vec![item],
        Strings::Many(items) if items.is_empty() => {
            return Err((span, "an empty list would match nothing".into()));
        }
        Strings::Many(items) => items,
    };
    items
        .into_iter()
        .map(|item| checked(&Spanned::new(span.clone(), item), &read, expected))
        .collect()
}

/// A pattern matches at any depth, unless it starts at the root or at the rules file's folder.
fn glob(pattern: &str, folder: &Path) -> Option<GlobMatcher> {
    let whole = match Path::new(pattern).components().next()? {
        Component::RootDir => pattern.to_owned(),
        Component::Normal(_) => format!("**/{pattern}"),
        _ => {
            tidy(&Path::new(&globset::escape(folder.to_str()?)).join(pattern)).to_str()?.to_owned()
        }
    };
    Some(GlobBuilder::new(&whole).literal_separator(true).build().ok()?.compile_matcher())
}

/// Without its `.` and `..` parts.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn globs_match_at_any_depth_unless_anchored() {
        let cases = [
            ("attn.cu", "/p/src/attn.cu", true),
            ("attn.cu", "/p/src/flash_attn.cu", false),
            ("src/*.cu", "/p/build/../src/a.cu", true),
            ("src/*.cu", "/p/src/deep/a.cu", false),
            ("src/**/*.cu", "/p/src/deep/a.cu", true),
            ("./a.cu", "/p/[x]/a.cu", true),
            ("./a.cu", "/p/[x]/src/a.cu", false),
            ("../src/a.cu", "/p/src/a.cu", true),
            ("/src/a.cu", "/p/src/a.cu", false),
        ];
        for (pattern, source, expected) in cases {
            let text = format!("[[rule]]\nsource = '{pattern}'\nptx-version = '8.0'");
            let rules = parse(&text, Path::new("/p/[x]")).unwrap();
            assert_eq!(
                rules[0].covers(Some(Path::new(source)), &[]),
                expected,
                "{pattern} {source}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_file_gives_rules_or_a_place(at in 0..90usize, junk in "[\\[\\]'\"=a9.,{*\n ]{0,3}") {
            let mut text = String::from("version = 1\n[[rule]]\nsource = ['a/*.cu']\narch = 'sm_90'\nptxas-version = '12.2'\nptxas-flags = ['-O1']\n");
            text.replace_range(at..=at, &junk);
            match parse(&text, Path::new("/")) {
                Ok(rules) => prop_assert!(rules.len() <= 1),
                Err((span, message)) => prop_assert!(span.start <= text.len() && !message.is_empty()),
            }
        }
    }
}
