//! Asks the team for manifests and gives it new ones, as records that this file does not look into.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use warpcc_action::Digest;

use super::link::{Link, Object};
use super::outputs::{LARGEST_OUTPUT, Outputs};
use super::pack::{Bytes, MOST_ENCLOSED, Outline, Pack, PackedGraph};
use super::threads::{Backlog, Memo, in_background};
use crate::backend::Remote;
use crate::blob::Blob;
use crate::disk::Disk;
use crate::record::{is_intact, records, seal, unseal};
use crate::usage::TeamStats;

const LARGEST_MANIFEST: usize = 8 << 20;
const LARGEST_PACK: usize = LARGEST_MANIFEST + MOST_ENCLOSED;
const CANDIDATES: usize = 16;

pub struct Team {
    link: Arc<Link>,
    pub outputs: Outputs,
    /// As the server has them, for all that this process knows.
    manifests: Memo<Mutex<Vec<u8>>>,
    /// Records that have arrived. Each is offered once, so one whose output is lost cannot come back.
    offers: Mutex<HashMap<Digest, Vec<u8>>>,
    /// Why the team's newest result for a key did not fit.
    pub(super) misfits: Mutex<HashMap<Digest, String>>,
    pub(super) outline: OnceLock<Outline>,
    wants_pack: AtomicBool,
    pack: OnceLock<(Digest, Pack)>,
    pub(super) choices: Mutex<Vec<u8>>,
    /// It waits until it is known which of its outputs the user gets.
    pub(super) graph: Mutex<Option<NewGraph>>,
    uploads: Arc<Backlog>,
}

pub struct NewGraph {
    pub name: Digest,
    pub record: Vec<u8>,
    pub outputs: Vec<(OsString, Blob)>,
    /// The team has that already, and lacks only the pack.
    pub has_manifest: bool,
}

impl Team {
    pub fn new(remote: Box<dyn Remote>, disk: Arc<Disk>) -> Self {
        let link = Arc::new(Link::new(remote));
        let (manifests, offers, misfits, outline, wants_pack, pack, choices, graph, uploads) =
            Default::default();
        let outputs = Outputs::new(link.clone(), disk);
        Self {
            link,
            outputs,
            manifests,
            offers,
            misfits,
            outline,
            wants_pack,
            pack,
            choices,
            graph,
            uploads,
        }
    }

    /// Begins to fetch a manifest.
    pub fn ask(self: &Arc<Self>, name: Digest) {
        if self.manifests.is_done(name).is_none() {
            self.manifests.cell(name);
            let this = self.clone();
            in_background(move || this.wait_for(name));
        }
    }

    /// `None` if it has not been asked for.
    pub fn has_answered(&self, name: Digest) -> Option<bool> {
        self.manifests.is_done(name)
    }

    pub fn wait_for(&self, name: Digest) {
        let check = |manifest: Vec<u8>| {
            let intact = records(&manifest).filter(|record| is_intact(record, name));
            let length: usize = intact.map(<[u8]>::len).sum();
            (length > 0 && length == manifest.len()).then_some(manifest)
        };
        self.manifests.cell(name).get_or_init(|| {
            let manifest = self.link.get(Object::Manifest, name, LARGEST_MANIFEST as u64, check);
            manifest.as_ref().inspect(|manifest| self.offer(name, manifest));
            manifest.unwrap_or_default().into()
        });
    }

    fn offer(&self, name: Digest, records: &[u8]) {
        self.offers.lock().unwrap().entry(name).or_default().extend(records);
    }

    pub fn take_offer(&self, name: Digest) -> Option<Vec<u8>> {
        self.offers.lock().unwrap().remove(&name)
    }

    /// Begins to fetch this compile's pack. False if there is none, or that has begun already.
    pub fn ask_for_pack(self: &Arc<Self>) -> bool {
        let is_new = self.outline.get().is_some() && !self.wants_pack.swap(true, Relaxed);
        if is_new {
            let this = self.clone();
            in_background(move || _ = this.wait_for_pack());
        }
        is_new
    }

    pub fn wait_for_pack(&self) -> Option<&(Digest, Pack)> {
        let outline = self.outline.get()?;
        self.wants_pack.store(true, Relaxed);
        Some(self.pack.get_or_init(|| {
            let name = outline.pack_name();
            let check = |bytes: Vec<u8>| unseal::<Pack>(&bytes, name);
            let pack = self.link.get(Object::Pack, name, LARGEST_PACK as u64, check);
            let mut pack = pack.unwrap_or_default();
            for graph in &pack.graphs {
                self.offer(graph.name, &graph.record.clone().into_vec());
            }
            self.outputs.enclose(pack.outputs.drain(..).map(|(name, it)| (name, it.into_vec())));
            (name, pack)
        }))
    }

    pub fn takes_writes(&self) -> bool {
        self.link.remote.takes_writes()
    }

    /// Begins to upload the outputs, and after them the record that names them.
    pub fn share(self: &Arc<Self>, name: Digest, record: Vec<u8>, blobs: Vec<Blob>) {
        if record.len() > LARGEST_MANIFEST || blobs.iter().any(|blob| blob.size > LARGEST_OUTPUT) {
            return;
        }
        self.ask(name);
        let this = self.clone();
        self.uploads.add(move || {
            if this.outputs.upload(&blobs) {
                this.link.put(Object::Manifest, name, this.manifest_with(name, &record));
            }
        });
    }

    /// Of two writers at once, the later undoes the other's addition. That costs one miss.
    fn manifest_with(&self, name: Digest, newest: &[u8]) -> Vec<u8> {
        self.wait_for(name);
        let cell = self.manifests.cell(name);
        let mut known = cell.wait().lock().unwrap();
        let mut manifest = newest.to_vec();
        for record in records(&known).filter(|&record| record != newest).take(CANDIDATES - 1) {
            if manifest.len() + record.len() <= LARGEST_MANIFEST {
                manifest.extend(record);
            }
        }
        known.clone_from(&manifest);
        manifest
    }

    /// Shares the new graph, if there is one. A hit on it opens no other outputs than these.
    pub fn share_graph(self: &Arc<Self>, delivered: &[&Path]) {
        let mut waiting = self.graph.lock().unwrap();
        let outputs = waiting.as_ref().map_or(&[][..], |graph| &graph.outputs);
        let last = |path: &&Path| outputs.iter().rfind(|(output, _)| Path::new(output) == *path);
        let blobs: Vec<Blob> = delivered.iter().filter_map(last).map(|(_, blob)| *blob).collect();
        // One that is lost is about to be made again, and then this is called again.
        let graph = waiting.take_if(|_| blobs.iter().all(|blob| self.outputs.is_here(blob)));
        let Some(NewGraph { name, record, has_manifest, .. }) = graph else { return };
        if !has_manifest {
            self.share(name, record.clone(), blobs.clone());
        }
        let choices = self.choices.lock().unwrap().clone();
        let (this, graph) =
            (self.clone(), PackedGraph { name, record: Bytes::new(record), choices });
        self.uploads.add(move || _ = this.upload_pack(graph.clone(), &blobs));
    }

    fn upload_pack(&self, graph: PackedGraph, blobs: &[Blob]) -> Option<bool> {
        let (name, old) = self.wait_for_pack()?;
        let (mut enclosed, mut others, mut room) = (Vec::new(), Vec::new(), MOST_ENCLOSED);
        for blob in blobs {
            let packed = Some(blob).filter(|it| !it.raw).and_then(|it| self.outputs.packed(it));
            match packed.filter(|packed| packed.len() <= room) {
                Some(packed) => {
                    room -= packed.len();
                    enclosed.push((blob.digest, Bytes::new(packed)));
                }
                None => others.push(*blob),
            }
        }
        let pack = seal(&old.with_newest(graph, enclosed), *name);
        let fits = pack.len() <= LARGEST_PACK && others.iter().all(|it| it.size <= LARGEST_OUTPUT);
        (fits && self.outputs.upload(&others)).then(|| self.link.put(Object::Pack, *name, pack))
    }

    /// Waits a limited time for the uploads, and enters the transfers in the statistics.
    pub fn finish(&self, stats: &mut TeamStats) {
        if !self.uploads.is_empty() {
            self.link.remote.flush(&|limit| self.uploads.wait(limit));
        }
        stats.bytes_downloaded += self.link.downloaded.load(Relaxed);
        stats.bytes_uploaded += self.link.uploaded.load(Relaxed);
        stats.errors += self.link.remote.errors();
    }
}
