//! Asks for a command to be run, and follows it to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bazel_remote_apis::build::bazel::remote::execution::v2::{
    self as proto, execution_client::ExecutionClient, execution_stage::Value,
};
use bazel_remote_apis::google::longrunning::{self, operations_client::OperationsClient};
use bazel_remote_apis::google::protobuf::Timestamp;
use futures_util::stream::{self, LocalBoxStream, StreamExt, TryStreamExt};
use prost::Message;
use tokio::time::timeout;
use tonic::{Response, Status, Streaming};

use super::blobs::{Blob, Digest};
use super::client::{Client, LARGEST_ANSWER, Line, SHA256, check, is_passing};
use super::tree::Tree;

/// How often in a row a broken stream is taken up with nothing heard from it.
const MOST_BREAKS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(200);
/// A server that does not answer must not hold up Ctrl-C.
const CANCEL_TIME: Duration = Duration::from_secs(1);

type Updates = LocalBoxStream<'static, Result<longrunning::Operation, Status>>;

/// It runs in its input root, with no variables. The sets keep the order that the protocol demands.
#[derive(Default)]
pub struct Command {
    pub words: Vec<String>,
    pub outputs: BTreeSet<String>,
    pub platform: BTreeSet<(String, String)>,
}

/// An action, with all that the server must have in order to run it.
pub struct Request {
    pub digest: Digest,
    pub blobs: Vec<Blob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Not every server tells.
    Unknown,
    Queued,
    Running,
}

/// Dropping it before its end cancels it.
pub struct Operation<'a> {
    client: &'a Client<'a>,
    name: String,
    updates: Updates,
    breaks: u32,
    is_done: bool,
    pub stage: Stage,
}

pub struct Finished {
    pub status: i32,
    pub outputs: BTreeMap<String, Digest>,
    pub is_cached: bool,
    pub worker: String,
    /// By the server's clocks, where it tells.
    pub queued: Option<Duration>,
    stderr: (Vec<u8>, Option<Digest>),
}

impl Request {
    #[allow(deprecated, reason = "servers before version 2.2 know only the older fields")]
    pub fn new(command: Command, inputs: Tree) -> Self {
        let property = |(name, value)| proto::platform::Property { name, value };
        let properties: Vec<_> = command.platform.into_iter().map(property).collect();
        let platform = (!properties.is_empty()).then_some(proto::Platform { properties });
        let outputs = Vec::from_iter(command.outputs);
        let command = Blob::of_message(&proto::Command {
            arguments: command.words,
            output_files: outputs.clone(),
            output_paths: outputs,
            platform: platform.clone(),
            ..Default::default()
        });
        let mut blobs = Vec::new();
        // With no timeout of its own, it gets the server's, and cannot be refused for a longer one.
        let action = Blob::of_message(&proto::Action {
            command_digest: Some(command.digest.proto()),
            input_root_digest: Some(inputs.seal(&mut blobs)),
            platform,
            ..Default::default()
        });
        let digest = action.digest;
        blobs.extend([command, action]);
        Self { digest, blobs }
    }
}

impl Client<'_> {
    pub fn cached(&self, request: &Request) -> Result<Option<Finished>, Status> {
        Ok(self.action_result(request.digest, &[])?.map(|result| Finished::new(result, true)))
    }

    /// The server must have the request's blobs.
    pub fn execute(&self, request: &Request, afresh: bool) -> Operation<'_> {
        let request = proto::ExecuteRequest {
            instance_name: self.instance(),
            action_digest: Some(request.digest.proto()),
            skip_cache_lookup: afresh,
            digest_function: SHA256,
            ..Default::default()
        };
        let mut server = self.execution();
        let updates = updates(async move { server.execute(request).await });
        let (name, stage) = (String::new(), Stage::Unknown);
        Operation { client: self, name, updates, breaks: 0, is_done: false, stage }
    }

    /// What the command printed there.
    pub fn stderr(&self, finished: &Finished) -> Vec<u8> {
        let (inline, digest) = &finished.stderr;
        let stored = digest.and_then(|digest| self.download(&[digest]).ok()??.pop());
        stored.unwrap_or_else(|| inline.clone())
    }

    fn execution(&self) -> ExecutionClient<Line> {
        ExecutionClient::new(self.line()).max_decoding_message_size(LARGEST_ANSWER)
    }
}

/// Some servers send nothing, not even headers, until the action has ended.
fn updates<F>(call: F) -> Updates
where
    F: Future<Output = Result<Response<Streaming<longrunning::Operation>>, Status>> + 'static,
{
    stream::once(call).map_ok(Response::into_inner).try_flatten().boxed_local()
}

impl Operation<'_> {
    /// Waits this long at most for news. `NotFound` means that the server has forgotten it.
    pub fn wait(&mut self, time: Duration) -> Result<Option<Finished>, Status> {
        let status = match self.client.within(time, self.updates.next())? {
            None => return Ok(None),
            Some(Some(Ok(update))) => return self.note(update),
            Some(Some(Err(status))) => status,
            Some(None) => Status::unavailable("it broke off a step"),
        };
        self.breaks += 1;
        if !is_passing(&status) || self.name.is_empty() || self.breaks > MOST_BREAKS {
            return Err(status);
        }
        let (mut server, name) = (self.client.execution(), self.name.clone());
        let pause = PAUSE * self.breaks;
        self.updates = updates(async move {
            tokio::time::sleep(pause).await;
            server.wait_execution(proto::WaitExecutionRequest { name }).await
        });
        Ok(None)
    }

    fn note(&mut self, update: longrunning::Operation) -> Result<Option<Finished>, Status> {
        let metadata =
            update.metadata.map(|it| proto::ExecuteOperationMetadata::decode(&*it.value));
        let stage = match metadata.and_then(Result::ok).map(|metadata| metadata.stage()) {
            Some(Value::CacheCheck | Value::Queued) => Stage::Queued,
            Some(Value::Executing | Value::Completed) => Stage::Running,
            _ => self.stage,
        };
        (self.name, self.stage, self.is_done) = (update.name, stage, update.done);
        self.breaks = 0;
        let response = match update.result {
            _ if !update.done => return Ok(None),
            Some(longrunning::operation::Result::Response(response)) => {
                proto::ExecuteResponse::decode(&*response.value).unwrap_or_default()
            }
            Some(longrunning::operation::Result::Error(status)) => {
                proto::ExecuteResponse { status: Some(status), ..Default::default() }
            }
            None => proto::ExecuteResponse::default(),
        };
        check(response.status)?;
        let result = response.result.ok_or_else(|| Status::internal("a step has no result"))?;
        Ok(Some(Finished::new(result, response.cached_result)))
    }
}

impl Drop for Operation<'_> {
    /// Servers that lack the call cancel an action once its stream closes, or not at all.
    fn drop(&mut self) {
        if self.is_done {
            return;
        }
        let cancel = async {
            if self.name.is_empty() {
                self.name = self.updates.next().await?.ok()?.name;
            }
            let name = Some(self.name.clone()).filter(|name| !name.is_empty())?;
            let request = longrunning::CancelOperationRequest { name };
            OperationsClient::new(self.client.line()).cancel_operation(request).await.ok()
        };
        let _ = self.client.block_on(async { timeout(CANCEL_TIME, cancel).await });
    }
}

impl Finished {
    fn new(result: proto::ActionResult, is_cached: bool) -> Self {
        let digest = |digest: Option<proto::Digest>| Digest::from_proto(&digest?);
        let outputs = result.output_files.into_iter();
        let metadata = result.execution_metadata.unwrap_or_default();
        let time = |it: Timestamp| {
            Duration::try_from_secs_f64(it.seconds as f64 + f64::from(it.nanos) / 1e9).ok()
        };
        let [queued, started] = [metadata.queued_timestamp, metadata.worker_start_timestamp];
        let span = queued.and_then(time).zip(started.and_then(time));
        Self {
            status: result.exit_code,
            outputs: outputs.filter_map(|file| Some((file.path, digest(file.digest)?))).collect(),
            is_cached,
            worker: metadata.worker,
            queued: span.map(|(queued, started)| started.saturating_sub(queued)),
            stderr: (result.stderr_raw, digest(result.stderr_digest)),
        }
    }
}
