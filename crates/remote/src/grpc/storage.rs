//! The server's blobs and its action cache.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bazel_remote_apis::build::bazel::remote::execution::v2::{
    self as proto, action_cache_client::ActionCacheClient, compressor::Value as Compressor,
    content_addressable_storage_client::ContentAddressableStorageClient,
};
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use futures_util::{StreamExt, TryStreamExt, stream};
use tonic::{Code, Status};

use super::blobs::{Blob, Digest};
use super::client::{Client, LARGEST_ANSWER, Line, SHA256, SMALL_BATCH, check};

/// What a blob adds to a batch beside its contents.
const FRAMING: u64 = 128;
const MOST_DIGESTS: usize = 10_000;
const CHUNK: u64 = 256 << 10;
const CALLS_AT_ONCE: usize = 4;
const LEVEL: i32 = 1;

impl Client<'_> {
    /// Those of the blobs that the server lacks, once each.
    pub fn missing<'b>(
        &self,
        blobs: impl IntoIterator<Item = &'b Blob>,
    ) -> Result<Vec<&'b Blob>, Status> {
        let mut seen = HashSet::new();
        // Every server has the empty blob.
        let blobs = blobs.into_iter().filter(|it| it.digest.size > 0 && seen.insert(it.digest));
        let mut blobs: Vec<_> = blobs.collect();
        let mut missing = HashSet::new();
        for some in blobs.chunks(MOST_DIGESTS) {
            let request = proto::FindMissingBlobsRequest {
                instance_name: self.instance(),
                blob_digests: some.iter().map(|blob| blob.digest.proto()).collect(),
                digest_function: SHA256,
            };
            let ask = async || self.storage().find_missing_blobs(request.clone()).await;
            let answer = self.wait(self.retry(ask))?.into_inner();
            missing.extend(answer.missing_blob_digests.iter().filter_map(Digest::from_proto));
        }
        blobs.retain(|blob| missing.contains(&blob.digest));
        Ok(blobs)
    }

    /// Sends those that the server lacks. Returns the number of bytes that this took.
    pub fn upload(&self, blobs: &[Blob]) -> Result<u64, Status> {
        self.send(&self.missing(blobs)?)
    }

    pub fn send(&self, blobs: &[&Blob]) -> Result<u64, Status> {
        if blobs.iter().map(|blob| blob.digest.size + FRAMING).sum::<u64>() > SMALL_BATCH {
            self.capabilities()?;
        }
        let send = async |batch: Vec<&Blob>| match batch[..] {
            [blob] if !self.fits_a_batch(blob.digest) => self.retry(|| self.write(blob)).await,
            _ => self.retry(|| self.write_batch(&batch)).await,
        };
        let calls = stream::iter(self.batches(blobs, |blob| blob.digest)).map(send);
        let sizes: Vec<u64> = self.wait(calls.buffer_unordered(CALLS_AT_ONCE).try_collect())?;
        Ok(sizes.into_iter().sum())
    }

    /// The blobs in order, each checked against its digest. `None` if the server has lost one.
    pub fn download(&self, digests: &[Digest]) -> Result<Option<Vec<Vec<u8>>>, Status> {
        if digests.iter().any(|digest| digest.size.saturating_add(FRAMING) > SMALL_BATCH) {
            self.capabilities()?;
        }
        let mut seen = HashSet::new();
        let wanted = digests.iter().copied().filter(|it| it.size > 0 && seen.insert(*it));
        let fetch = async |batch: Vec<Digest>| match batch[..] {
            [digest] if !self.fits_a_batch(digest) => self.retry(|| self.read(digest)).await,
            _ => self.retry(|| self.read_batch(&batch)).await,
        };
        let calls = stream::iter(self.batches(&wanted.collect::<Vec<_>>(), |it| it)).map(fetch);
        let found: Vec<Vec<u8>> = match self.wait(calls.buffered(CALLS_AT_ONCE).try_concat()) {
            Err(status) if status.code() == Code::NotFound => return Ok(None),
            found => found?,
        };
        let found = found.into_iter().chain([Vec::new()]).map(|bytes| (Digest::of(&bytes), bytes));
        let mut found: HashMap<_, _> = found.collect();
        let take = |(index, digest): (usize, &Digest)| match digests[index + 1..].contains(digest) {
            true => found.get(digest).cloned(),
            false => found.remove(digest),
        };
        let blobs = digests.iter().enumerate().map(take).collect::<Option<_>>();
        blobs.map(Some).ok_or_else(|| Status::data_loss("it sent a damaged file"))
    }

    /// The server may send the outputs named in `inline` with it.
    pub fn action_result(
        &self,
        action: Digest,
        inline: &[&str],
    ) -> Result<Option<proto::ActionResult>, Status> {
        let request = proto::GetActionResultRequest {
            instance_name: self.instance(),
            action_digest: Some(action.proto()),
            inline_output_files: inline.iter().map(|&name| name.into()).collect(),
            digest_function: SHA256,
            ..Default::default()
        };
        match self.wait(self.retry(async || self.cache().get_action_result(request.clone()).await))
        {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            result => Ok(Some(result?.into_inner())),
        }
    }

    pub fn set_action_result(
        &self,
        action: Digest,
        result: proto::ActionResult,
    ) -> Result<(), Status> {
        let request = proto::UpdateActionResultRequest {
            instance_name: self.instance(),
            action_digest: Some(action.proto()),
            action_result: Some(result),
            results_cache_policy: None,
            digest_function: SHA256,
        };
        let update = async || self.cache().update_action_result(request.clone()).await;
        self.wait(self.retry(update)).map(drop)
    }

    fn storage(&self) -> ContentAddressableStorageClient<Line> {
        ContentAddressableStorageClient::new(self.line()).max_decoding_message_size(LARGEST_ANSWER)
    }

    fn cache(&self) -> ActionCacheClient<Line> {
        ActionCacheClient::new(self.line()).max_decoding_message_size(LARGEST_ANSWER)
    }

    fn streams(&self) -> ByteStreamClient<Line> {
        ByteStreamClient::new(self.line()).max_decoding_message_size(LARGEST_ANSWER)
    }

    fn fits_a_batch(&self, digest: Digest) -> bool {
        digest.size.saturating_add(FRAMING) <= self.abilities().batch_size
    }

    /// A blob that is too large for a batch is alone in its group.
    fn batches<T: Copy>(&self, items: &[T], digest: impl Fn(T) -> Digest) -> Vec<Vec<T>> {
        let (mut batches, mut room) = (Vec::<Vec<T>>::new(), 0);
        for &item in items {
            let size = digest(item).size.saturating_add(FRAMING);
            match batches.last_mut() {
                Some(batch) if size <= room => batch.push(item),
                _ => {
                    batches.push(vec![item]);
                    room = self.abilities().batch_size;
                }
            }
            room = room.saturating_sub(size);
        }
        batches
    }

    async fn write_batch(&self, blobs: &[&Blob]) -> Result<u64, Status> {
        let pack = |blob: &&Blob| {
            let mut data = Vec::with_capacity(blob.digest.size as usize);
            blob.open()?.read_to_end(&mut data)?;
            let packed = self.abilities().packs_batches.then(|| zstd::bulk::compress(&data, LEVEL));
            let (data, compressor) = match packed.transpose()? {
                Some(packed) if packed.len() < data.len() => (packed, Compressor::Zstd),
                _ => (data, Compressor::Identity),
            };
            let (digest, compressor) = (Some(blob.digest.proto()), compressor.into());
            Ok(proto::batch_update_blobs_request::Request { digest, data, compressor })
        };
        let requests: Vec<_> = blobs.iter().map(pack).collect::<Result<_, _>>().map_err(unread)?;
        let size = requests.iter().map(|it| it.data.len() as u64).sum();
        let request = proto::BatchUpdateBlobsRequest {
            instance_name: self.instance(),
            requests,
            digest_function: SHA256,
        };
        self.pulse().expect(size);
        let answer = self.storage().batch_update_blobs(request).await?.into_inner();
        answer.responses.into_iter().try_for_each(|blob| check(blob.status)).map(|()| size)
    }

    async fn read_batch(&self, digests: &[Digest]) -> Result<Vec<Vec<u8>>, Status> {
        let packs = self.abilities().packs_batches;
        let request = proto::BatchReadBlobsRequest {
            instance_name: self.instance(),
            digests: digests.iter().map(Digest::proto).collect(),
            acceptable_compressors: Vec::from_iter(packs.then_some(Compressor::Zstd.into())),
            digest_function: SHA256,
        };
        let size = digests.iter().map(|digest| digest.size).sum();
        self.pulse().expect(size);
        let answer = self.storage().batch_read_blobs(request).await?.into_inner();
        let contents = |blob: proto::batch_read_blobs_response::Response| {
            let is_packed = blob.compressor == i32::from(Compressor::Zstd);
            check(blob.status).and_then(|()| unpack(blob.data, is_packed, size))
        };
        answer.responses.into_iter().map(contents).collect()
    }

    fn resource(&self, before: &str, digest: Digest) -> String {
        let kind = if self.abilities().packs_streams { "compressed-blobs/zstd" } else { "blobs" };
        let name = format!("{}/{before}{kind}/{digest}", self.instance());
        name.trim_start_matches('/').into()
    }

    async fn write(&self, blob: &Blob) -> Result<u64, Status> {
        let mut reader = blob.open().map_err(unread)?;
        if self.abilities().packs_streams {
            reader = Box::new(zstd::stream::read::Encoder::new(reader, LEVEL).map_err(unread)?);
        }
        let mut name = Some(self.resource(&format!("uploads/{}/", uuid()), blob.digest));
        let (sent, pulse) = (Arc::new(AtomicU64::new(0)), self.pulse().clone());
        let count = sent.clone();
        // A read that fails ends the stream unfinished, which the server refuses.
        let mut next = move |resource_name| {
            let mut data = Vec::with_capacity(CHUNK as usize);
            let length = reader.by_ref().take(CHUNK).read_to_end(&mut data).ok()? as u64;
            pulse.expect(CHUNK);
            let write_offset = count.fetch_add(length, Relaxed) as i64;
            Some(WriteRequest { resource_name, write_offset, finish_write: length < CHUNK, data })
        };
        let chunks = std::iter::from_fn(move || {
            let chunk = next(name.take()?)?;
            name = (!chunk.finish_write).then(|| chunk.resource_name.clone());
            Some(chunk)
        });
        let committed = self.streams().write(stream::iter(chunks)).await?.get_ref().committed_size;
        let sent = sent.load(Relaxed);
        // The server ends the call early, with -1 or the full size, if another client was quicker.
        let is_whole = committed == blob.digest.size as i64
            || (self.abilities().packs_streams && [-1, sent as i64].contains(&committed));
        is_whole.then_some(sent).ok_or_else(|| Status::aborted("it kept only part of a file"))
    }

    async fn read(&self, digest: Digest) -> Result<Vec<Vec<u8>>, Status> {
        let request =
            ReadRequest { resource_name: self.resource("", digest), ..Default::default() };
        let mut chunks = self.streams().read(request).await?.into_inner();
        let mut data = Vec::new();
        while let Some(chunk) = chunks.message().await? {
            self.pulse().expect(chunk.data.len() as u64);
            data.extend(chunk.data);
            if data.len() as u64 / 2 > digest.size {
                break;
            }
        }
        Ok(vec![unpack(data, self.abilities().packs_streams, digest.size)?])
    }
}

fn unpack(data: Vec<u8>, is_packed: bool, most: u64) -> Result<Vec<u8>, Status> {
    if !is_packed {
        return Ok(data);
    }
    let mut plain = Vec::new();
    let read = zstd::Decoder::new(&data[..]).and_then(|it| it.take(most).read_to_end(&mut plain));
    read.map(|_| plain).map_err(|_| Status::data_loss("it sent a damaged file"))
}

fn unread(error: io::Error) -> Status {
    Status::invalid_argument(format!("cannot read a file to send: {error}"))
}

/// Version 4.
fn uuid() -> String {
    let [a, b] = [0, 1].map(|word| RandomState::new().hash_one(word));
    let (time, clock) = (a as u16 & 0xfff, 0x8000 | b >> 50);
    format!(
        "{:08x}-{:04x}-4{time:03x}-{clock:04x}-{:012x}",
        a >> 32,
        (a >> 16) as u16,
        b << 16 >> 16
    )
}
