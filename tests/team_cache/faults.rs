//! A server that fails costs a warning, and never the build.

use std::fs;
use std::time::Duration;

use warpcc_testkit::servers::{BuildBox, Minio, Mischief, Nginx, Proxy};

use crate::team::Team;

/// A team whose server has the compile, and is behind a proxy.
fn each_protocol(test: impl Fn(&mut Team, &Proxy)) {
    let (minio, nginx, buildbox) = (Minio::start(), Nginx::start(), BuildBox::start());
    for (scheme, port) in [("s3", minio.0.port), ("http", nginx.0.port), ("grpc", buildbox.0.port)]
    {
        eprintln!("with {scheme}:");
        let proxy = Proxy::start(port, Mischief::None);
        let mut team = match scheme {
            "s3" => Team::on_s3(Minio::BUCKET, proxy.port),
            "http" => Team::new(&format!("http://127.0.0.1:{}/open", proxy.port)),
            _ => Team::new(&format!("grpc://127.0.0.1:{}", proxy.port)),
        };
        team.builds_itself();
        test(&mut team, &proxy);
    }
}

#[test]
fn a_connection_that_is_delayed_corrupted_cut_or_silent() {
    each_protocol(|team, proxy| {
        proxy.set(Mischief::Delay(Duration::from_millis(30)));
        team.next_machine().gets_it_all();
        team.set_env("WARPCC_REMOTE_TIMEOUT", "0.5");
        for mischief in [Mischief::CorruptEvery(900), Mischief::CutAfter(900), Mischief::Silence] {
            proxy.set(mischief);
            team.next_machine().survives("cannot use the team cache");
        }
        // The rest of the build neither waits nor warns.
        let connections = proxy.connections();
        team.write("second/value.h", "#define VALUE 2\n");
        team.builds_itself();
        assert_eq!(proxy.connections(), connections);

        proxy.set(Mischief::None);
        team.set_env("WARPCC_REMOTE_TIMEOUT", "60");
        team.warpcc("doctor").ok();
        team.write("second/value.h", "#define VALUE 3\n");
        team.builds_itself();
        team.next_machine().gets_it_all();
    });
}

#[test]
fn a_server_that_is_down_gives_parallel_compiles_one_warning() {
    let mut server = Nginx::start();
    let team = Team::new(&server.url("open"));
    server.0.stop();
    let said = team.build_side_by_side(false);
    assert_eq!(said.matches("warning").count(), 1, "{said}");
    assert!(said.contains(&server.url("open")) && said.contains("refused"), "{said}");
    team.warpcc("doctor").fails().stdout_has("cannot read the team cache");
}

#[test]
fn a_server_that_answers_but_slowly_is_left_alone() {
    let server = Nginx::start();
    let proxy = Proxy::start(server.0.port, Mischief::Delay(Duration::from_secs(1)));
    let mut team = Team::new(&format!("http://127.0.0.1:{}/open", proxy.port));
    team.set_env("WARPCC_REMOTE_TIMEOUT", "3");
    team.build().stderr_has("cannot use the team cache");
    let connections = proxy.connections();
    team.write("second/value.h", "#define VALUE 2\n");
    team.builds_itself();
    assert_eq!(proxy.connections(), connections);
}

#[test]
fn a_server_that_is_full_or_refuses_writes_is_still_read() {
    let server = Nginx::start();
    let mut team = Team::new(&server.url("open"));
    team.builds_itself();
    team.set_env("WARPCC_REMOTE_TOKEN", Nginx::READ_TOKEN);
    for (folder, status) in [("full", "507"), ("guarded", "403")] {
        team.set_env("WARPCC_REMOTE_CACHE", server.url(folder));
        team.write("second/value.h", "#define VALUE 2\n");
        team.next_machine().survives(status).stderr_has("cannot write to the team cache");
        team.write("second/value.h", "#define VALUE 1\n");
        team.gets_it_all();
        team.warpcc("doctor").fails().stdout_has("reading works").stdout_has("read-only");
    }
    // This server quotes the token in its refusal.
    team.set_env("WARPCC_REMOTE_TOKEN", "a-wrong-token");
    team.next_machine().survives("401").stderr_lacks("a-wrong-token");
}

#[test]
fn rubbish_is_refused_and_replaced() {
    let server = Nginx::start();
    let team = Team::new(&server.url("open"));
    team.builds_itself();
    let bomb = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap();
    for (endings, rubbish) in [
        (&["pack", "manifest", "output"][..], &b"<html>Please log in</html>"[..]),
        (&["pack", "manifest"], &vec![7; 13 << 20]),
        (&["pack", "output"], &bomb),
    ] {
        for file in server.files() {
            if endings.iter().any(|ending| file.extension().unwrap() == *ending) {
                fs::write(file, rubbish).unwrap();
            }
        }
        team.next_machine().survives("it sent");
        assert!(team.stat("bytes_uploaded") > 0.0);
        team.next_machine().gets_it_all();
    }
}

#[test]
fn an_evicted_output_is_made_again() {
    let server = Nginx::start();
    let team = Team::new(&server.url("open"));
    team.make_large();
    team.builds_itself();
    let outputs = server.files().into_iter().filter(|it| it.extension().unwrap() == "output");
    outputs.for_each(|file| fs::remove_file(file).unwrap());
    team.next_machine().build().stderr_lacks("warning");
    assert!(team.stat("bytes_uploaded") > 4e6);
    team.assert_bare_code();
    team.next_machine().gets_it_all();
}

#[test]
fn machines_that_write_at_once_do_no_harm() {
    let team = Team::new("../share");
    assert_eq!(team.build_side_by_side(true), "");
    team.next_machine().gets_it_all();
    team.assert_bare_code();
}

impl Team {
    /// Returns what the compiles said.
    fn build_side_by_side(&self, on_separate_machines: bool) -> String {
        let compile = |_| {
            let machine = if on_separate_machines { self.next_machine() } else { self };
            machine.warpcc(&self.compile)
        };
        let compiles = [(); 3].map(compile);
        std::thread::scope(|scope| {
            let running = compiles.map(|compile| scope.spawn(|| compile.ok().stderr));
            running.map(|compile| compile.join().unwrap()).concat()
        })
    }
}
