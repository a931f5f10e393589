//! No server that the tests can install compresses, so a stand-in holds the client to the protocol's
//! text. It also has the small batch limit that NativeLink has.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Mutex;
use std::task::{Context, Poll};

use bazel_remote_apis::google::bytestream::{
    ReadRequest, ReadResponse, WriteRequest, WriteResponse,
};
use futures_util::{TryStreamExt, stream};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};
use tonic::server::Grpc;
use tonic::transport::{Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use warpcc_remote::grpc::{Blob, Client, Digest, proto};
use warpcc_remote::{Endpoint, runtime};

const BATCH: usize = 64 << 10;
const ZSTD: i32 = proto::compressor::Value::Zstd as i32;

/// Compressed, by `HASH/SIZE`.
static BLOBS: Mutex<Option<HashMap<String, Vec<u8>>>> = Mutex::new(None);

fn store(name: &str, packed: Vec<u8>) {
    assert_eq!(Digest::of(&zstd::decode_all(&packed[..]).unwrap()).to_string(), name);
    BLOBS.lock().unwrap().get_or_insert_default().insert(name.into(), packed);
}

fn load(name: &str) -> Vec<u8> {
    BLOBS.lock().unwrap().as_ref().unwrap()[name].clone()
}

fn name(digest: &proto::Digest) -> String {
    format!("{}/{}", digest.hash, digest.size_bytes)
}

fn capabilities(_: proto::GetCapabilitiesRequest) -> proto::ServerCapabilities {
    let cache = proto::CacheCapabilities {
        max_batch_total_size_bytes: BATCH as i64,
        supported_compressors: vec![ZSTD],
        supported_batch_update_compressors: vec![ZSTD],
        ..Default::default()
    };
    proto::ServerCapabilities { cache_capabilities: Some(cache), ..Default::default() }
}

fn update(batch: proto::BatchUpdateBlobsRequest) -> proto::BatchUpdateBlobsResponse {
    assert!(
        batch.requests.iter().map(|it| it.digest.as_ref().unwrap().size_bytes).sum::<i64>()
            <= BATCH as i64
    );
    for blob in batch.requests {
        assert_eq!(blob.compressor, ZSTD);
        store(&name(&blob.digest.unwrap()), blob.data);
    }
    proto::BatchUpdateBlobsResponse::default()
}

fn read_batch(batch: proto::BatchReadBlobsRequest) -> proto::BatchReadBlobsResponse {
    assert_eq!(batch.acceptable_compressors, [ZSTD]);
    let answer = |digest| proto::batch_read_blobs_response::Response {
        data: load(&name(&digest)),
        digest: Some(digest),
        compressor: ZSTD,
        status: None,
    };
    proto::BatchReadBlobsResponse { responses: batch.digests.into_iter().map(answer).collect() }
}

async fn write(
    request: Request<Streaming<WriteRequest>>,
) -> Result<Response<WriteResponse>, Status> {
    let (chunks, mut packed): (Vec<_>, _) = (request.into_inner().try_collect().await?, Vec::new());
    for (index, chunk) in chunks.iter().enumerate() {
        assert_eq!(chunk.write_offset, packed.len() as i64);
        assert_eq!(chunk.finish_write, index + 1 == chunks.len());
        packed.extend(&chunk.data);
    }
    let upload = chunks[0].resource_name.strip_prefix("a/b/uploads/").unwrap();
    let (uuid, name) = upload.split_once("/compressed-blobs/zstd/").unwrap();
    assert_eq!(uuid.split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    let committed_size = packed.len() as i64;
    store(name, packed);
    Ok(Response::new(WriteResponse { committed_size }))
}

fn read(request: ReadRequest) -> Vec<Result<ReadResponse, Status>> {
    let packed = load(request.resource_name.strip_prefix("a/b/compressed-blobs/zstd/").unwrap());
    packed.chunks(BATCH).map(|data| Ok(ReadResponse { data: data.into() })).collect()
}

#[derive(Clone)]
struct Handler<F>(F);

impl<F: Fn(R) -> Done, R, Done: Future<Output = Result<T, E>> + Send + 'static, T, E> Service<R>
    for Handler<F>
{
    type Response = T;
    type Error = E;
    type Future = BoxFuture<T, E>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Self::Future {
        Box::pin(self.0(request))
    }
}

async fn unary<A, B>(call: http::Request<Body>, answer: fn(A) -> B) -> http::Response<Body>
where
    A: Message + Default + 'static,
    B: Message + 'static,
{
    let handler = move |it: Request<A>| async move { Ok(Response::new(answer(it.into_inner()))) };
    Grpc::new(ProstCodec::default()).unary(Handler(handler), call).await
}

async fn serve(call: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let stream = |it: Request<_>| async { Ok(Response::new(stream::iter(read(it.into_inner())))) };
    Ok(match call.uri().path().rsplit('/').next().unwrap() {
        "GetCapabilities" => unary(call, capabilities).await,
        "BatchUpdateBlobs" => unary(call, update).await,
        "BatchReadBlobs" => unary(call, read_batch).await,
        "Write" => Grpc::new(ProstCodec::default()).client_streaming(Handler(write), call).await,
        "Read" => Grpc::new(ProstCodec::default()).server_streaming(Handler(stream), call).await,
        other => panic!("{other}"),
    })
}

#[test]
fn blobs_are_compressed_where_the_server_allows_it() {
    let runtime = runtime::get().unwrap();
    let incoming =
        runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) }).unwrap();
    let url = format!("grpc://{}/a/b", incoming.local_addr().unwrap());
    runtime.spawn(Server::builder().serve_with_incoming(Handler(serve), incoming));
    let env =
        [("URL", &*url), ("WARPCC_REMOTE_TIMEOUT", "60")].map(|(it, to)| (it.into(), to.into()));
    let client =
        Client::new(&Endpoint::of(&env.into(), "URL", &["grpc"], "").unwrap().unwrap()).unwrap();

    let text = |lines: usize| {
        (0..lines).flat_map(|at| Digest::of(&at.to_le_bytes()).to_string().into_bytes())
    };
    let contents = [300, 400, 500, 30_000].map(|lines| text(lines).collect::<Vec<_>>());
    let blobs = contents.clone().map(Blob::of);
    let (sent, plain) = (client.send(&blobs.each_ref()).unwrap(), contents.concat().len() as u64);
    assert!(sent < plain * 2 / 3, "{sent} of {plain}");
    assert!(client.download(&blobs.map(|blob| blob.digest)).unwrap().unwrap() == contents);
}
