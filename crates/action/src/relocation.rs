//! What lets an action's result serve another checkout.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Bindings, Format, Slots};

/// The key leaves the bindings' values out. A result then holds only where each value that the
/// program was given is the same, unless the program is known to do nothing with it but copy it.
#[derive(Clone, Debug, Default)]
pub struct Relocation {
    pub bindings: Arc<Bindings>,
    pub copied: Slots,
    /// It depends on these though it is not given them.
    pub tied: Slots,
    /// The outputs in which copies can be replaced. A copy anywhere else ties the result.
    pub texts: Vec<(PathBuf, Format)>,
    /// An output that must hold this slot's value, or else the program has derived another.
    pub witness: Option<(PathBuf, Slots)>,
    /// Words with which an input can compute with the values of these slots.
    pub readers: Vec<(&'static str, Slots)>,
    /// The files that come with the tools, and are not searched for those words or the folders.
    pub is_tools: Option<FileTest>,
    /// The flag that keeps a folder out of the outputs, for `--explain`.
    pub remedy: Option<&'static str>,
}

#[derive(Clone)]
pub struct FileTest(pub Arc<dyn Fn(&Path) -> bool + Send + Sync>);

impl fmt::Debug for FileTest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("FileTest")
    }
}

impl Relocation {
    pub fn format(&self, output: &Path) -> Option<Format> {
        self.texts.iter().find(|(path, _)| path == output).map(|(_, format)| *format)
    }
}
