//! What is shared, what is not, and how many requests it takes.

use std::fs;
use std::path::Path;

use warpcc_testkit::servers::Nginx;

use crate::team::Team;

fn program(host: u32) -> String {
    format!("__global__ void k(int* p) {{ *p = 7; }}\nint host() {{ return {host}; }}\n")
}

/// The files under a folder that hold this text, as it is or compressed.
fn holding(folder: &Path, text: &str) -> Vec<String> {
    let has = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(bytes) = fs::read(&path) else {
            found.extend(holding(&path, text));
            continue;
        };
        let unpacks_to_it = |at: usize| {
            let (mut plain, frame) = (Vec::new(), zstd::Decoder::new(&bytes[at..]).unwrap());
            let _ = std::io::copy(&mut frame.single_frame(), &mut plain);
            has(&plain)
        };
        if has(&bytes) || memchr::memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd").any(unpacks_to_it)
        {
            found.push(path.display().to_string());
        }
    }
    found
}

#[test]
fn nvcc_shares_whole_compiles_and_unchanged_device_code() {
    let server = Nginx::start();
    let mut team = Team::new(&server.url("guarded"));
    team.set_env("WARPCC_REMOTE_TOKEN", Nginx::TOKEN).set_env("DEPLOY_KEY", "unrelated-secret");
    team.set_env("AWS_SECRET_ACCESS_KEY", "amazon-secret");
    team.compile = "nvcc -arch=sm_80 -MD -c k.cu -o k.o".into();
    team.write("k.cu", program(1) + "void unused() { int idle; }\n");
    team.builds_with_its_warning();
    assert!(team.stat("misses") > 0.0 && team.stat("bytes_uploaded") > 0.0);
    let (object, depfile) = (team.bytes("k.o"), team.read("k.d"));

    fs::remove_file(team.path("k.d")).unwrap();
    server.take_requests();
    team.next_machine().builds_with_its_warning().stderr_lacks("ran: ");
    assert!(team.bytes("k.o") == object && team.read("k.d") == depfile);
    assert_eq!(server.take_requests().len(), 1);
    team.builds_with_its_warning().stderr_lacks("team");
    assert_eq!(server.take_requests(), [""; 0]);

    team.write("k.cu", program(2) + "void unused() { int idle; }\n");
    let ran = team.next_machine().builds_with_its_warning().stderr_has("ran: ");
    let is_shared = |line: &str| line.contains("ptxas") && line.contains("from the team cache");
    assert!(ran.stderr.lines().any(is_shared), "{ran}");
    team.assert_bare_code();

    let uploaded = server.0.path("data");
    assert!(!holding(&uploaded, "int host()").is_empty());
    for secret in [Nginx::TOKEN, "amazon-secret", "unrelated-secret", "DEPLOY_KEY"] {
        assert_eq!(holding(&uploaded, secret), [""; 0]);
    }
    for secret in [Nginx::TOKEN, "amazon-secret"] {
        assert_eq!(holding(&team.var("XDG_CACHE_HOME"), secret), [""; 0]);
    }
}

impl Team {
    #[track_caller]
    fn builds_with_its_warning(&self) -> warpcc_testkit::Ran {
        self.build().stderr_has("\"idle\" was declared").stderr_lacks("warpcc: warning")
    }
}

#[test]
fn a_compile_with_precompiled_headers_is_shared_without_them() {
    let server = Nginx::start();
    let mut team = Team::new(&server.url("open"));
    team.compile =
        "clang++-22 -Wno-unknown-cuda-version --cuda-gpu-arch=sm_80 -c k.cu -o k.o".into();
    // The second source that begins alike is given the headers.
    for host in [1, 2] {
        team.write("k.cu", program(host));
        team.builds_itself();
    }
    let object = team.bytes("k.o");
    assert!(team.stat("bytes_uploaded") < 3e6);
    server.take_requests();
    team.next_machine().gets_it_all().stderr_has("precompile");
    assert!(team.bytes("k.o") == object);
    assert_eq!(server.take_requests().len(), 1);
    team.build().stderr_lacks("ran: ");
    assert_eq!(server.take_requests(), [""; 0]);
}

#[test]
fn every_file_that_was_read_or_looked_for_is_checked_here() {
    let team = Team::new("../share");
    team.builds_itself();
    let header = team.path("second/value.h");
    let written = header.metadata().unwrap().modified().unwrap();
    fs::write(&header, "#define VALUE 2\n").unwrap();
    fs::File::open(&header).unwrap().set_modified(written).unwrap();
    let ran = team.next_machine().builds_itself();
    ran.stderr_has("the team's result does not fit: value.h changed");
    team.assert_bare_code();

    team.write("first/value.h", "#define VALUE 3\n");
    team.next_machine().builds_itself().stderr_has("does not fit: new file first/value.h");
    team.assert_bare_code();

    // The older versions are still there.
    fs::remove_file(team.path("first/value.h")).unwrap();
    fs::write(&header, "#define VALUE 1\n").unwrap();
    team.next_machine().gets_it_all();
    team.assert_bare_code();

    // A hit from the team is checked as closely once it is kept here.
    team.write("first/value.h", "#define VALUE 4\n");
    team.builds_itself();
    team.assert_bare_code();
}

#[test]
fn a_result_that_may_depend_on_any_variable_stays_here() {
    let mut team = Team::new("../share");
    team.set_env("DEPLOY_KEY", "unrelated-secret");
    team.script("ptxas", r#"exec "$CUDA/bin/ptxas" "$@""#);
    team.compile += " --ptxas-path=./ptxas";
    team.builds_itself().stderr_has("not shared: it may have read any variable");
    assert_eq!(holding(&team.path("../share"), "DEPLOY_KEY"), [""; 0]);
    team.next_machine().builds_itself().stderr_has("from the team cache");
}
