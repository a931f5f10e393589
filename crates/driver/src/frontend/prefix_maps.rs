//! `-ffile-prefix-map` and `-fdebug-prefix-map`, which users give so that a build does not depend
//! on its folder. nvcc hands them to the host compiler alone.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::plan::{Plan, Role};
use crate::steps::ptx_header;
use crate::words::{Word, Words, fingerprint, join, word};

/// A value for `PWD` that is right in every folder. Tools built on LLVM record it as it is.
pub const ANY_FOLDER: &str = "/proc/self/cwd";

const FLAGS: [&str; 2] = ["-ffile-prefix-map=", "-fdebug-prefix-map="];

/// Each is `OLD=NEW`.
pub struct PrefixMaps(Vec<OsString>);

impl PrefixMaps {
    pub fn of(args: &[OsString]) -> Self {
        let maps = args.iter().filter_map(|arg| FLAGS.iter().find_map(|flag| arg.after(flag)));
        Self(maps.map(OsStr::to_owned).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The last map that fits, applied to a path or to a flag that holds one.
    pub fn apply(&self, text: &OsStr) -> OsString {
        let bytes = text.as_encoded_bytes();
        let start =
            if text.begins("-") { memchr::memchr(b'/', bytes).unwrap_or(bytes.len()) } else { 0 };
        let mapped = self.0.iter().rev().find_map(|map| {
            let map = map.as_encoded_bytes();
            let (old, new) = map.split_at(memchr::memrchr(b'=', map)?);
            Some([&bytes[..start], &new[1..], bytes[start..].strip_prefix(old)?].concat())
        });
        word(mapped.as_deref().unwrap_or(bytes)).to_owned()
    }

    /// A name for these words that is the same in every folder that the maps hide.
    pub fn fingerprint<'a>(&self, words: impl Iterator<Item = &'a OsStr>) -> String {
        let words: Vec<OsString> = words.map(|word| self.apply(word)).collect();
        fingerprint(words.iter().map(OsString::as_os_str))
    }
}

/// Makes the maps cover the module id, the fatbin's label and the device's debug information.
pub fn apply_to_nvidia_steps(plan: &mut Plan, cwd: &Path) {
    let Some(preprocessor) = plan.with_role(Role::Preprocess).next() else { return };
    let maps = PrefixMaps::of(preprocessor.args());
    if maps.is_empty() {
        return;
    }
    for index in (0..plan.steps.len()).rev() {
        let step = &mut plan.steps[index];
        for flag in ["--orig_src_path_name", "--orig_src_file_name", "--ident"] {
            if let Some(path) = step.args().value(flag).map(|path| maps.apply(path)) {
                step.args_mut().set_value(flag, path);
            }
        }
        let has_lines =
            step.writes_ptx() && (step.args().has("-g") || step.args().has("-generate-line-info"));
        let Some(cicc) = step.as_command_mut().filter(|_| has_lines) else { continue };
        // The folder is recorded among offsets that a new name would shift, so cicc is given
        // another name for it.
        if maps.apply(cwd.as_os_str()) != cwd {
            cicc.env.push(("PWD".into(), ANY_FOLDER.into()));
        }
        let options = maps.0.iter().map(|map| join(FLAGS[0], map));
        ptx_header::insert_after(plan, index, options);
    }
}
