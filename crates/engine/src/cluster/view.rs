//! The part of this machine's file system that an action takes with it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{CWD, FileType};
use warpcc_action::{Stopper, matches_any};
use warpcc_cache::{Executable, Stamp};
use warpcc_exec::publish::MAX_LINKS;
use warpcc_exec::sys::root::KERNEL_FOLDERS;
use warpcc_remote::grpc::{Blob, Digest, Source, Tree};

use super::notes::Notes;
use super::setback::Setback;

pub struct View<'a> {
    notes: &'a Notes,
    stopper: &'a Stopper,
    /// By their absolute paths, which have no link before the last part.
    nodes: BTreeMap<OsString, Node>,
}

enum Node {
    Folder,
    Link(PathBuf),
    File { stamp: Stamp, was_settled: bool, is_executable: bool, digest: Digest },
}

impl<'a> View<'a> {
    pub fn new(notes: &'a Notes, stopper: &'a Stopper) -> Self {
        Self { notes, stopper, nodes: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Takes in whatever is on the way of an absolute path.
    pub fn add(&mut self, path: &Path) {
        while let Err(Some(missing)) = self.follow(path, MAX_LINKS) {
            let Some(node) = self.node(&missing) else { return };
            self.nodes.insert(missing.into(), node);
        }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.follow(path, MAX_LINKS).is_ok()
    }

    /// Where a path leads, or else the first thing on the way that the view lacks and could have.
    fn follow(&self, path: &Path, links: usize) -> Result<PathBuf, Option<PathBuf>> {
        let mut here = PathBuf::with_capacity(path.as_os_str().len());
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            match part {
                Component::ParentDir => _ = here.pop(),
                part => here.push(part),
            }
            match self.nodes.get(here.as_os_str()) {
                Some(Node::Link(target)) => {
                    let onward = here.with_file_name(target).join(parts);
                    return self.follow(&onward, links.checked_sub(1).ok_or(None)?);
                }
                Some(_) => {}
                None if KERNEL_FOLDERS.iter().any(|it| here.as_os_str() == *it) => {
                    return Err(None);
                }
                None => return Err(Some(here)),
            }
        }
        Ok(here)
    }

    fn node(&self, path: &Path) -> Option<Node> {
        let (mode, stamp) = Stamp::take(CWD, path)?;
        match FileType::from_raw_mode(mode) {
            FileType::Directory => Some(Node::Folder),
            FileType::Symlink => fs::read_link(path).ok().map(Node::Link),
            FileType::RegularFile => Some(Node::File {
                stamp,
                was_settled: stamp.is_settled(),
                is_executable: mode & 0o111 != 0,
                digest: self.notes.digest(path, &stamp, self.stopper).ok()?,
            }),
            _ => None,
        }
    }

    /// The loader of a program in the view, which the kernel opens unseen. Only a known program
    /// tells the watch which variables it reads.
    pub fn loader(&self, program: &Path, known: &[&str]) -> Result<Option<PathBuf>, Setback> {
        let real = self.follow(program, MAX_LINKS).unwrap_or_default();
        let executable = Executable::inspect(&real);
        if executable.is_binary && matches_any(known, real.file_name().unwrap_or_default()) {
            return Ok(executable.interpreter);
        }
        Err(Setback::Stays(format!("{} is a script, or no known compiler", program.display())))
    }

    /// The first path that is no longer as it was taken in.
    pub fn first_changed(&self) -> Option<&Path> {
        let is_same = |path: &Path, node: &Node| match node {
            Node::Folder => path.symlink_metadata().is_ok_and(|it| it.is_dir()),
            Node::Link(target) => fs::read_link(path).is_ok_and(|now| now == *target),
            Node::File { stamp, was_settled, digest, .. } => {
                let Some((_, now)) = Stamp::take(CWD, path) else { return false };
                // A new hard link changes the stamp, and nothing that a compiler sees.
                let contents = || File::open(path).and_then(Digest::of_reader).ok();
                (*was_settled && now == *stamp)
                    || ((now.inode, now.second()) == (stamp.inode, stamp.second())
                        && contents() == Some(*digest))
            }
        };
        let mut nodes = self.nodes.iter().map(|(path, node)| (Path::new(path), node));
        nodes.find(|(path, node)| !is_same(path, node)).map(|(path, _)| path)
    }

    /// All but the links.
    pub fn fill(&self, root: &mut Tree) -> Result<(), Setback> {
        for (path, node) in self.nodes.iter().map(|(path, node)| (Path::new(path), node)) {
            let added = match *node {
                Node::Folder => root.folder(path).map(drop),
                Node::Link(_) => Some(()),
                Node::File { digest, is_executable, .. } => root.add_file(
                    path,
                    Blob { digest, source: Source::File(path.into()) },
                    is_executable,
                ),
            };
            added.ok_or_else(|| Setback::Stays(format!("{} is not UTF-8", path.display())))?;
        }
        Ok(())
    }

    pub fn links(&self) -> Vec<(OsString, OsString)> {
        let link = |(path, node): (&OsString, &Node)| match node {
            Node::Link(target) => Some((path.clone(), target.into())),
            _ => None,
        };
        self.nodes.iter().filter_map(link).collect()
    }

    /// The times to give files on the worker: their own for the `timed` ones. `#pragma once` takes
    /// two files with the same contents for one if they have one inode, or with gcc one second, so
    /// such twins get times that agree just where their own do, and are the same on any checkout.
    pub fn times(&self, timed: &[PathBuf]) -> Result<Vec<(OsString, SystemTime)>, Setback> {
        let mut alike = HashMap::<Digest, Vec<_>>::new();
        for (path, node) in &self.nodes {
            if let Node::File { digest: digest @ Digest { size: 1.., .. }, stamp, .. } = node {
                alike.entry(*digest).or_default().push((path, stamp));
            }
        }
        let mut times = BTreeMap::new();
        for twins in alike.values().filter(|twins| twins.len() > 1) {
            for (index, &(path, stamp)) in twins.iter().enumerate() {
                if twins[..index].iter().any(|(_, other)| other.inode == stamp.inode) {
                    return Err(Setback::Stays(format!("it has two names for {}", path.display())));
                }
                let first = twins.iter().position(|(_, other)| other.second() == stamp.second());
                let since = Duration::from_secs(1 + first.unwrap_or(index) as u64);
                times.insert(path.clone(), SystemTime::UNIX_EPOCH + since);
            }
        }
        for real in timed.iter().filter_map(|path| self.follow(path, MAX_LINKS).ok()) {
            let file = real.metadata().ok().filter(|file| file.is_file());
            times.extend(file.and_then(|file| Some((real.into(), file.modified().ok()?))));
        }
        Ok(times.into_iter().collect())
    }
}
