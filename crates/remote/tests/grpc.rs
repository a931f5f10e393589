//! The gRPC client against BuildBox.

use warpcc_remote::grpc::{Blob, Client, Digest, Source, proto};
use warpcc_remote::{Endpoint, Error, Fault};
use warpcc_testkit::servers::{BuildBox, Mischief, Proxy, free_port};

fn client(port: u16, timeout: &str) -> Client<'static> {
    let url = format!("grpc://127.0.0.1:{port}");
    let env = [("URL", &*url), ("WARPCC_REMOTE_TIMEOUT", timeout)];
    let env = env.map(|(name, value)| (name.into(), value.into())).into();
    Client::new(&Endpoint::of(&env, "URL", &["grpc"], "").unwrap().unwrap()).unwrap()
}

#[test]
fn blobs_of_any_size_are_sent_once_and_come_back() {
    let server = BuildBox::start();
    let client = client(server.0.port, "60");
    let sizes = [0, 1, 1, 70_000, 1_500_000, 1_500_001, 5 << 20, 5_000_001];
    let contents = sizes.map(|size| (0..size).map(|at| (at % 251) as u8).collect::<Vec<_>>());
    let mut blobs = contents.clone().map(Blob::of);
    std::fs::write(server.0.path("file"), &contents[7]).unwrap();
    blobs[7].source = Source::File(server.0.path("file"));
    assert!(client.upload(&blobs).unwrap() > 0);
    assert_eq!(client.upload(&blobs).unwrap(), 0);
    let digests = blobs.map(|blob| blob.digest);
    assert!(client.download(&digests).unwrap().unwrap() == contents);

    let action = Digest::of(b"action");
    assert_eq!(client.action_result(action, &[]).unwrap(), None);
    let result = proto::ActionResult { stdout_digest: Some(digests[3].proto()), ..<_>::default() };
    client.set_action_result(action, result.clone()).unwrap();
    let found = client.action_result(action, &[]).unwrap().unwrap();
    assert_eq!(found.stdout_digest, result.stdout_digest);

    server.evict_blobs();
    for digest in [digests[3], digests[7]] {
        assert!(client.download(&[digest]).unwrap().is_none());
    }
}

#[test]
fn a_server_that_is_gone_silent_or_wrong_is_an_error() {
    let server = BuildBox::start();
    let blob = Blob::of(vec![b'a'; 15_000]);
    client(server.0.port, "60").upload(std::slice::from_ref(&blob)).unwrap();
    let fault = |port, timeout| {
        Error::from(client(port, timeout).download(&[blob.digest]).unwrap_err()).fault
    };
    assert_eq!(fault(free_port(), "60"), Fault::Unreachable);
    for (mischief, timeout, expected) in [
        (Mischief::Silence, "0.1", Fault::Slow),
        (Mischief::CutAfter(5000), "60", Fault::Unreachable),
        (Mischief::CorruptEvery(8000), "60", Fault::Damaged),
    ] {
        assert_eq!(fault(Proxy::start(server.0.port, mischief).port, timeout), expected);
    }
}
