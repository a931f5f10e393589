//! An action's input root, in the one form that gives equal trees equal digests.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use bazel_remote_apis::build::bazel::remote::execution::v2 as proto;

use super::blobs::Blob;

#[derive(Default)]
pub struct Tree {
    /// Each with whether it is executable.
    files: BTreeMap<String, (Blob, bool)>,
    folders: BTreeMap<String, Tree>,
}

impl Tree {
    /// Makes it and those above it. `None` unless the path is plain UTF-8, as the protocol demands.
    pub fn folder(&mut self, path: &Path) -> Option<&mut Self> {
        path.components().try_fold(self, |folder, part| match part {
            Component::RootDir => Some(folder),
            Component::Normal(name) => {
                Some(folder.folders.entry(name.to_str()?.into()).or_default())
            }
            _ => None,
        })
    }

    pub fn add_file(&mut self, path: &Path, blob: Blob, is_executable: bool) -> Option<()> {
        let name = path.file_name()?.to_str()?.into();
        self.folder(path.parent()?)?.files.insert(name, (blob, is_executable));
        Some(())
    }

    /// Adds every file and folder to `blobs`, and returns the root's digest.
    pub(super) fn seal(self, blobs: &mut Vec<Blob>) -> proto::Digest {
        let mut folder = proto::Directory::default();
        for (name, (blob, is_executable)) in self.files {
            let digest = Some(blob.digest.proto());
            folder.files.push(proto::FileNode {
                name,
                digest,
                is_executable,
                ..Default::default()
            });
            blobs.push(blob);
        }
        for (name, tree) in self.folders {
            folder.directories.push(proto::DirectoryNode { name, digest: Some(tree.seal(blobs)) });
        }
        let blob = Blob::of_message(&folder);
        let digest = blob.digest.proto();
        blobs.push(blob);
        digest
    }
}
