//! The Remote Execution API's cache. An object is the one output of an action that is never run.

use std::sync::Arc;

use bytes::Bytes;
use warpcc_action::Stopper;

use super::store::{Store, too_large};
use crate::endpoint::Endpoint;
use crate::error::{Error, Fault, Result};
use crate::grpc::{Blob, Client, Command, Digest, Request, Source, Tree, proto};

const OUTPUT: &str = "object";

pub struct ActionCache(Arc<Client<'static>>);

impl ActionCache {
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let client = Arc::new(Client::new(endpoint)?);
        // A large object needs the answer, which thus comes with that of the first look-up.
        let own = client.clone();
        let _ = std::thread::Builder::new().spawn(move || own.capabilities());
        Ok(Self(client))
    }
}

fn action(name: &str) -> Request {
    let words = vec!["warpcc-team-cache".into(), name.into()];
    let command = Command { words, outputs: [OUTPUT.into()].into(), ..Command::default() };
    Request::new(command, Tree::default())
}

impl Store for ActionCache {
    fn get(&self, name: &str, limit: u64) -> Result<Option<Bytes>> {
        // Gives this call a time limit of its own.
        let stopper = Stopper::default();
        let client = self.0.until(&stopper);
        let Some(mut result) = client.action_result(action(name).digest, &[OUTPUT])? else {
            return Ok(None);
        };
        let file = result.output_files.pop().unwrap_or_default();
        let digest = file.digest.as_ref().and_then(Digest::from_proto);
        let digest = digest.ok_or_else(|| Error::new(Fault::Damaged, "it sent a damaged entry"))?;
        if digest.size > limit {
            Err(too_large())
        } else if Digest::of(&file.contents) == digest {
            Ok(Some(file.contents.into()))
        } else {
            Ok(client.download(&[digest])?.and_then(|mut blobs| blobs.pop()).map(Bytes::from))
        }
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let stopper = Stopper::default();
        let (client, action) = (self.0.until(&stopper), action(name));
        let object = Blob { digest: Digest::of(&bytes), source: Source::Bytes(bytes) };
        // Some servers refuse a result unless they have its action too. Every one has the empty blob.
        let blobs = action.blobs.iter().chain([&object]).filter(|blob| blob.digest.size > 0);
        client.send(&blobs.collect::<Vec<_>>())?;
        let (path, digest) = (OUTPUT.into(), Some(object.digest.proto()));
        let output_files = vec![proto::OutputFile { path, digest, ..Default::default() }];
        let result = proto::ActionResult { output_files, ..Default::default() };
        Ok(client.set_action_result(action.digest, result)?)
    }
}
