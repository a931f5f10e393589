//! Notes the paths that lead nowhere, each as the first name that some folder lacks.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::footprint::{End, Footprint};
use crate::absences::{Absences, Lacking, Lookups};
use crate::files::Found;

#[derive(Default)]
pub struct Searches {
    names: FxHashMap<Vec<u8>, usize>,
    folders: Vec<(Lacking, Lookups)>,
    /// By the action's spelling, up to and with the last slash, and by the footprint's step.
    spellings: FxHashMap<Vec<u8>, usize>,
    steps: FxHashMap<usize, usize>,
}

impl Searches {
    /// False if it is not that simple, as with a dangling link or a path into the work folder.
    pub fn note(&mut self, path: &Path, footprint: &mut Footprint) -> bool {
        let path = path.as_os_str().as_bytes();
        let root = usize::from(path.starts_with(b"/"));
        let mut ends = memchr::memrchr_iter(b'/', path).map(|slash| slash + 1);
        let known = ends.find_map(|end| Some((end, Some(*self.spellings.get(&path[..end])?))));
        let (mut end, mut place) =
            known.unwrap_or_else(|| (root, self.enter(&path[..root], footprint)));
        while let Some(folder) = place {
            let slash = memchr::memchr(b'/', &path[end..]).map(|length| end + length);
            let name = &path[end..slash.unwrap_or(path.len())];
            if !matches!(name, b"" | b"." | b"..") && self.lacks(folder, name) {
                return true;
            }
            let Some(slash) = slash else { break };
            end = slash + 1;
            place = self.enter(&path[..end], footprint);
        }
        false
    }

    fn enter(&mut self, spelling: &[u8], footprint: &mut Footprint) -> Option<usize> {
        if let Some(&folder) = self.spellings.get(spelling) {
            return Some(folder);
        }
        let End::Step(step) = footprint.follow(OsStr::from_bytes(spelling).as_ref()) else {
            return None;
        };
        let folder = match self.steps.get(&step) {
            Some(&folder) => folder,
            None => {
                let (path, found) = (&footprint.steps[step].path, &footprint.steps[step].found);
                let real = footprint.real(path);
                let (Found::Folder(_), Found::Folder(stamp)) = (found, Found::at(&real)) else {
                    return None;
                };
                let lasting = stamp.is_lasting().then_some(stamp);
                let lacking = Lacking { path: path.into(), stamp: lasting, bits: Vec::new() };
                self.folders.push((lacking, Lookups::new(real, &stamp)));
                *self.steps.entry(step).or_insert(self.folders.len() - 1)
            }
        };
        self.spellings.insert(spelling.into(), folder);
        Some(folder)
    }

    fn lacks(&mut self, folder: usize, name: &[u8]) -> bool {
        let (lacking, lookups) = &mut self.folders[folder];
        let known = self.names.get(name).copied();
        let is_absent = lookups.look(OsStr::from_bytes(name)) == Found::Absent;
        if is_absent {
            let next = self.names.len();
            lacking.add(known.unwrap_or_else(|| *self.names.entry(name.into()).or_insert(next)));
        }
        is_absent
    }

    /// Leaves out the action's `outputs`. The error is any other path that has appeared meanwhile.
    pub fn finish(self, footprint: &Footprint, outputs: &[PathBuf]) -> Result<Absences, PathBuf> {
        let mut names = vec![&[][..]; self.names.len()];
        self.names.iter().for_each(|(name, &index)| names[index] = name);
        let mut folders = Vec::new();
        for (mut folder, _) in
            self.folders.into_iter().filter(|(folder, _)| !folder.bits.is_empty())
        {
            let path = PathBuf::from(&folder.path);
            let real = footprint.real(&path);
            let Found::Folder(stamp) = Found::at(&real) else { return Err(path) };
            if folder.stamp != Some(stamp) {
                folder.stamp = stamp.is_lasting().then_some(stamp);
                let mut lookups = Lookups::new(real.clone(), &stamp);
                for (index, name) in names.iter().map(|name| OsStr::from_bytes(name)).enumerate() {
                    if folder.lacks(index) && lookups.look(name) != Found::Absent {
                        if !outputs.contains(&real.join(name)) {
                            return Err(path.join(name));
                        }
                        folder.remove(index);
                    }
                }
            }
            folders.push(folder);
        }
        Ok(Absences { names: OsString::from_vec(names.join(&b'/')), folders })
    }
}
