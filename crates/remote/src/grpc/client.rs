//! One connection, and what all calls on it share: headers, time limits and retries.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bazel_remote_apis::build::bazel::remote::execution::v2::{
    self as proto, capabilities_client::CapabilitiesClient, compressor::Value as Compressor,
};
use bazel_remote_apis::google::rpc;
use prost::Message;
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{self, Channel, ClientTlsConfig};
use tonic::{Code, Request, Status};
use warpcc_action::Stopper;

use crate::endpoint::Endpoint;
use crate::error::{Error, Fault};
use crate::runtime;

pub(super) const SHA256: i32 = proto::digest_function::Value::Sha256 as i32;
pub(super) const LARGEST_ANSWER: usize = 64 << 20;
/// Well under gRPC's usual limit of 4 MB for a message.
const LARGEST_BATCH: u64 = 2_000_000;
/// A batch that any server takes.
pub(super) const SMALL_BATCH: u64 = 60_000;
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
/// Servers close a connection that pings them, so it is TCP that finds a dead one.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) type Line = InterceptedService<Channel, Headers>;

pub struct Client<'a> {
    connection: Arc<Connection>,
    stopper: Option<&'a Stopper>,
    pulse: Pulse,
}

struct Connection {
    runtime: &'static Runtime,
    line: Line,
    instance: String,
    abilities: OnceLock<Abilities>,
}

#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub executes: bool,
    pub batch_size: u64,
    /// With zstd.
    pub packs_batches: bool,
    pub packs_streams: bool,
}

#[derive(Clone)]
pub(super) struct Headers(MetadataMap);

/// The moment by which a call must show its next sign of life.
#[derive(Clone)]
pub(super) struct Pulse(Arc<(Endpoint, Mutex<Instant>)>);

impl Client<'_> {
    /// The connection is made by the first call.
    pub fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        let (runtime, url) = (runtime::get()?, &endpoint.url);
        let _context = runtime.enter();
        let is_secure = url.scheme() == "grpcs";
        let (scheme, port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(port));
        let invalid = |error: transport::Error| Error::caused(Fault::Other, &error);
        let mut server = transport::Endpoint::from_shared(format!("{scheme}://{host}:{port}"))
            .map_err(invalid)?
            .tcp_keepalive(Some(KEEPALIVE))
            .tcp_keepalive_interval(Some(KEEPALIVE / 3));
        if is_secure {
            server =
                server.tls_config(ClientTlsConfig::new().with_native_roots()).map_err(invalid)?;
        }
        let instance = percent_encoding::percent_decode_str(url.path().trim_matches('/'));
        let connection = Connection {
            runtime,
            line: InterceptedService::new(server.connect_lazy(), Headers::new(endpoint)),
            instance: instance.decode_utf8_lossy().into_owned(),
            abilities: OnceLock::new(),
        };
        Ok(Self { connection: connection.into(), stopper: None, pulse: Pulse::new(endpoint) })
    }

    /// The same connection, for calls that end as `Cancelled` once the stopper is stopped.
    pub fn until<'a>(&self, stopper: &'a Stopper) -> Client<'a> {
        let (connection, pulse) = (self.connection.clone(), Pulse::new(&self.pulse.0.0));
        Client { connection, stopper: Some(stopper), pulse }
    }

    /// Asks the server, the first time.
    pub fn capabilities(&self) -> Result<Abilities, Status> {
        if let Some(&known) = self.connection.abilities.get() {
            return Ok(known);
        }
        let request = proto::GetCapabilitiesRequest { instance_name: self.instance() };
        let ask =
            async || CapabilitiesClient::new(self.line()).get_capabilities(request.clone()).await;
        let answer = self.wait(self.retry(ask))?.into_inner();
        let cache = answer.cache_capabilities.unwrap_or_default();
        if !cache.digest_functions.is_empty() && !cache.digest_functions.contains(&SHA256) {
            return Err(Status::unimplemented("it does not take SHA-256 digests"));
        }
        let zstd = Compressor::Zstd.into();
        let limit = u64::try_from(cache.max_batch_total_size_bytes).ok().filter(|&it| it > 0);
        Ok(*self.connection.abilities.get_or_init(|| Abilities {
            executes: answer.execution_capabilities.is_some_and(|it| it.exec_enabled),
            batch_size: limit.unwrap_or(u64::MAX).min(LARGEST_BATCH),
            packs_batches: cache.supported_batch_update_compressors.contains(&zstd),
            packs_streams: cache.supported_compressors.contains(&zstd),
        }))
    }

    /// What holds for any server, until this one has been asked.
    pub(super) fn abilities(&self) -> Abilities {
        self.connection.abilities.get().copied().unwrap_or(Abilities {
            executes: false,
            batch_size: SMALL_BATCH,
            packs_batches: false,
            packs_streams: false,
        })
    }

    pub(super) fn instance(&self) -> String {
        self.connection.instance.clone()
    }

    pub(super) fn line(&self) -> Line {
        self.connection.line.clone()
    }

    pub(super) fn pulse(&self) -> &Pulse {
        &self.pulse
    }

    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.connection.runtime.block_on(future)
    }

    /// `None` once the time has passed. Hundreds of threads may be in here, so none polls.
    pub(super) fn within<T>(
        &self,
        time: Duration,
        future: impl Future<Output = T>,
    ) -> Result<Option<T>, Status> {
        let stopped = Arc::new(Notify::new());
        let notify = stopped.clone();
        let stop = Box::new(move || notify.notify_one());
        let earlier = self.stopper.and_then(|stopper| stopper.on_stop(Some(stop)));
        let result = self.block_on(async {
            tokio::select! {
                result = tokio::time::timeout(time, future) => Ok(result.ok()),
                () = stopped.notified() => Err(Status::cancelled("stopped")),
            }
        });
        self.stopper.and_then(|stopper| stopper.on_stop(earlier));
        result
    }

    /// Gives up on a call that shows no sign of life.
    pub(super) fn wait<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let (start, mut call) = (Instant::now(), Box::pin(call));
        self.pulse.expect(0);
        loop {
            let left = self.pulse.0.1.lock().unwrap().saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(Status::deadline_exceeded(Error::timeout(start.elapsed()).message));
            } else if let Some(result) = self.within(left, &mut call)? {
                return result;
            }
        }
    }

    /// Every call that goes through here can be repeated without harm.
    pub(super) async fn retry<T, F>(&self, call: impl Fn() -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        for pause in PAUSES {
            match call().await {
                Err(status) if is_passing(&status) && !is_refused(&status) => {
                    tokio::time::sleep(pause).await;
                }
                result => return result,
            }
            self.pulse.expect(0);
        }
        call().await
    }
}

impl Pulse {
    fn new(endpoint: &Endpoint) -> Self {
        Self(Arc::new((endpoint.clone(), Instant::now().into())))
    }

    /// Allows the time that this many bytes may take, from now.
    pub(super) fn expect(&self, bytes: u64) {
        let mut deadline = self.0.1.lock().unwrap();
        *deadline = (Instant::now() + self.0.0.time_for(bytes)).max(*deadline);
    }
}

impl Headers {
    fn new(endpoint: &Endpoint) -> Self {
        let (tool_name, tool_version) = ("warpcc".into(), env!("CARGO_PKG_VERSION").into());
        let tool_details = Some(proto::ToolDetails { tool_name, tool_version });
        let about = proto::RequestMetadata { tool_details, ..Default::default() }.encode_to_vec();
        let mut headers = MetadataMap::from_headers(endpoint.headers.clone());
        let name = "build.bazel.remote.execution.v2.requestmetadata-bin";
        headers.insert_bin(name, MetadataValue::from_bytes(&about));
        Self(headers)
    }
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let mut headers = std::mem::take(request.metadata_mut()).into_headers();
        headers.extend(self.0.clone().into_headers());
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        Ok(request)
    }
}

/// A status inside an answer.
pub(super) fn check(status: Option<rpc::Status>) -> Result<(), Status> {
    let failure = status.filter(|status| status.code != Code::Ok as i32);
    failure.map_or(Ok(()), |status| Err(Status::new(status.code.into(), status.message)))
}

/// Whether the same call may work a moment later.
pub fn is_passing(status: &Status) -> bool {
    use Code::{Aborted, Cancelled, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(
        status.code(),
        Aborted | Cancelled | Internal | ResourceExhausted | Unavailable | Unknown
    )
}

/// Nothing listens there, which a build should learn without a wait.
fn is_refused(status: &Status) -> bool {
    let causes = std::iter::successors(std::error::Error::source(status), |it| it.source());
    let mut errors = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    errors.any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let fault = match status.code() {
            Code::DeadlineExceeded => Fault::Slow,
            Code::PermissionDenied | Code::Unauthenticated => Fault::Forbidden,
            Code::ResourceExhausted => Fault::Full,
            Code::DataLoss => Fault::Damaged,
            _ if is_passing(&status) => Fault::Unreachable,
            _ => Fault::Other,
        };
        match (std::error::Error::source(&status), status.message()) {
            (Some(cause), _) => Self::caused(fault, cause),
            (None, "") => Self::new(fault, status.code().description()),
            (None, message) => Self::new(fault, message),
        }
    }
}
