//! Stands in for BuildGrid's own worker, which no package has. It only holds leases: `buildbox-run`
//! stages and runs each action.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use bazel_remote_apis::google::{protobuf::Any, rpc};
use prost::Message;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use warpcc_testkit::servers::BuildGrid;

const SERVICE: &str = "/google.devtools.remoteworkers.v1test2.Bots";
const OK: i32 = 1;
const ACTIVE: i32 = 2;
const COMPLETED: i32 = 4;

// The fields of the Remote Workers API that are used here.

#[derive(Clone, Message)]
struct Session {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    bot_id: String,
    #[prost(int32, tag = "3")]
    status: i32,
    #[prost(message, tag = "4")]
    worker: Option<Worker>,
    #[prost(message, repeated, tag = "5")]
    leases: Vec<Lease>,
}

#[derive(Clone, Message)]
struct Worker {
    #[prost(message, repeated, tag = "1")]
    devices: Vec<Device>,
}

#[derive(Clone, Message)]
struct Device {
    #[prost(string, tag = "1")]
    handle: String,
    #[prost(btree_map = "string, string", tag = "2")]
    properties: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Message)]
struct Lease {
    #[prost(int32, tag = "2")]
    state: i32,
    #[prost(message, tag = "3")]
    status: Option<rpc::Status>,
    #[prost(string, tag = "7")]
    id: String,
    #[prost(message, tag = "8")]
    payload: Option<Any>,
    #[prost(message, tag = "9")]
    result: Option<Any>,
}

/// Both calls take the instance's or the session's name, and the session.
#[derive(Message)]
struct Call {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, tag = "2")]
    session: Option<Session>,
}

pub struct Bot {
    runtime: tokio::runtime::Runtime,
    server: Grpc<Channel>,
    session: Session,
    runner: Box<dyn Fn() -> Command + Send>,
    folder: PathBuf,
}

impl Bot {
    pub fn join(grid: &BuildGrid) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let address = Endpoint::new(format!("http://127.0.0.1:{}", grid.server.port)).unwrap();
        let server = Grpc::new(runtime.block_on(address.connect()).unwrap());
        let properties = [("OSFamily".into(), "linux".into())].into();
        let worker = Some(Worker { devices: vec![Device { handle: "cpu".into(), properties }] });
        let session = Session { bot_id: "bot".into(), status: OK, worker, ..Session::default() };
        let (runner, folder) = (Box::new(grid.runner()), grid.server.path(""));
        let mut bot = Self { runtime, server, session, runner, folder };
        bot.call("CreateBotSession", BuildGrid::INSTANCE.into());
        bot
    }

    fn call(&mut self, method: &str, name: String) {
        let mut request = tonic::Request::new(Call { name, session: Some(self.session.clone()) });
        // With no work to give, the server answers shortly before this.
        request.metadata_mut().insert("grpc-timeout", "4S".parse().unwrap());
        let path = format!("{SERVICE}/{method}").parse().unwrap();
        let answer = self.runtime.block_on(async {
            self.server.ready().await.unwrap();
            self.server.unary(request, path, ProstCodec::default()).await
        });
        match answer {
            Ok(session) => self.session = session.into_inner(),
            Err(_) if !self.session.name.is_empty() => {
                std::thread::sleep(Duration::from_millis(50))
            }
            Err(status) => panic!("{status}"),
        }
    }

    /// Whether it has a lease after one more word with the server.
    pub fn has_lease(&mut self) -> bool {
        self.call("UpdateBotSession", self.session.name.clone());
        self.session.leases.iter().any(|lease| lease.state == ACTIVE)
    }

    pub fn run_lease(&mut self) {
        let lease = self.session.leases.iter_mut().find(|lease| lease.state == ACTIVE).unwrap();
        let [action, result] = ["action", "result"].map(|name| self.folder.join(name));
        std::fs::write(&action, &lease.payload.as_ref().unwrap().value).unwrap();
        let mut runner = (self.runner)();
        runner.arg(format!("--action={}", action.display()));
        let ran = runner.arg(format!("--action-result={}", result.display())).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        let type_url = "type.googleapis.com/build.bazel.remote.execution.v2.ActionResult".into();
        lease.result = Some(Any { type_url, value: std::fs::read(result).unwrap() });
        lease.state = COMPLETED;
    }
}
