use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use warpcc_testkit::Sandbox;

use crate::{tool, toolkit};

/// Zips `tree/PACKAGE` into a wheel in the folder `wheels`.
fn wheel(sandbox: &Sandbox, package: &str, version: &str, metadata: &str) {
    let (tree, name) = (format!("tree/{package}"), format!("{package}-{version}"));
    let info =
        |file: &str, text: &str| sandbox.write(format!("{tree}/{name}.dist-info/{file}"), text);
    info(
        "METADATA",
        &format!("Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n{metadata}"),
    );
    info("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n");
    info("RECORD", "");
    let archive = sandbox.write(format!("wheels/{name}-py3-none-any.whl"), "");
    sandbox.cmd("python3 -m zipfile -c").arg(archive).args(sandbox.list(&tree)).in_dir(&tree).ok();
}

/// A sandbox whose real pip sees only a folder of small wheels.
fn with_local_wheels() -> Sandbox {
    let mut sandbox = Sandbox::without_toolkit();
    toolkit(&sandbox, "tree/nvidia_cuda_nvcc/nvidia/cu13", "lib", "13.0.88");
    wheel(&sandbox, "nvidia_cuda_nvcc", "13.0.88.post1", "");
    sandbox.write("tree/nvidia_cublas/nvidia/cu13/lib/libcublas.so.13", "");
    wheel(&sandbox, "nvidia_cublas", "13.1.0", "");
    let extras = "Provides-Extra: nvcc\nRequires-Dist: nvidia-cuda-nvcc; extra == 'nvcc'\n\
                  Provides-Extra: cublas\nRequires-Dist: nvidia-cublas; extra == 'cublas'\n";
    wheel(&sandbox, "cuda_toolkit", "13.0.2", extras);
    let wheels = sandbox.path("wheels");
    sandbox.allow_downloads().set_env("PIP_NO_INDEX", "1").set_env("PIP_FIND_LINKS", wheels);
    sandbox
}

fn store(sandbox: &Sandbox) -> PathBuf {
    sandbox.var("XDG_DATA_HOME").join("warpcc/store-v1")
}

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.cmd(line).into_command().stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn many_at_once_install_once_then_add_and_remove() {
    let sandbox = with_local_wheels();
    let root = store(&sandbox).join("toolkits/13.0.2/nvidia/cu13");
    let children: Vec<_> =
        (0..64).map(|_| start(&sandbox, "warpcc toolkit install 13.0")).collect();
    let mut said = String::new();
    for child in children {
        let output = child.wait_with_output().unwrap();
        said += &String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            format!("{}\n", root.display()),
            "{said}"
        );
    }
    assert_eq!(said.matches("End User License Agreement").count(), 1, "{said}");
    assert!(said.contains("Processing"), "{said}");

    sandbox.fails("warpcc toolkit install 13.0 cublast").stderr_has("no library named cublast");
    sandbox.ok("warpcc toolkit install 13 cublas");
    assert_eq!(sandbox.list(root.join("lib")), ["libcublas.so.13", "libcudart_static.a"]);
    sandbox.ok("warpcc toolkit install 13.0.2 cublas").stderr_lacks("downloading");
    sandbox.ok("warpcc toolkit list").stdout_has("CUDA 13.0.2").stdout_has("+cublas");
    sandbox.ok("warpcc doctor").stdout_has("warpcc's store: CUDA 13.0");

    sandbox.ok("warpcc toolkit remove 13.0").stderr_has("removed CUDA 13.0.2");
    sandbox.fails("warpcc toolkit remove 13.0").stderr_has("not installed");
    assert!(sandbox.list(store(&sandbox).join("staging")).is_empty());
}

#[test]
fn without_flock_installs_take_turns_and_outlive_a_killed_one() {
    let sandbox = with_local_wheels();
    let log = sandbox.path("strace.log").display().to_string();
    let warpcc = warpcc_testkit::tools::warpcc().display().to_string();
    let install = format!(
        "strace -o {log} -e flock -e inject=flock:error=ENOSYS {warpcc} toolkit install 13.0"
    );
    sandbox.script("killer/pip3", "kill -9 $PPID");
    assert!(!sandbox.cmd(&install).env("PATH", "killer:/usr/bin").run().status.success());
    assert!(store(&sandbox).join("holder").exists());

    let outputs =
        [(); 4].map(|()| start(&sandbox, &install)).map(|it| it.wait_with_output().unwrap());
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    let said = outputs.map(|output| String::from_utf8(output.stderr).unwrap()).concat();
    assert_eq!(said.matches("installed CUDA").count(), 1, "{said}");
}

#[test]
fn a_failed_install_names_the_cause_and_leaves_nothing() {
    let sandbox = with_local_wheels();
    sandbox
        .fails("warpcc toolkit install 13.9")
        .stderr_has("pip could not install")
        .stderr_has("13.0.2");
    sandbox.fails("warpcc toolkit install 10.2").stderr_has("they start at 11.8");
    sandbox.fails("warpcc toolkit install --ptxas 11.2").stderr_has("they start at 11.7");
    sandbox.fails("warpcc toolkit install 13.0 'a] b'").stderr_has("not a library's name");
    sandbox.fails("warpcc toolkit install ../13").stderr_has("write it like 13.0");
    sandbox
        .cmd("warpcc toolkit install 13.0")
        .env("PATH", "")
        .fails()
        .stderr_has("needs pip or uv");
    assert_eq!(sandbox.list(store(&sandbox)), ["lock", "staging"]);
    assert!(sandbox.list(store(&sandbox).join("staging")).is_empty());

    sandbox.ok("warpcc toolkit install --ptxas 13.0").stdout_has("ptxas/13.0.88/ptxas");
    assert!(!store(&sandbox).join("ptxas/13.0.88/nvidia").exists());
}

#[test]
fn an_interrupted_install_leaves_nothing() {
    let mut sandbox = Sandbox::without_toolkit();
    sandbox.script(
        "bin/pip3",
        "echo x > \"$TMPDIR/download\"; echo $$ > pid; mv pid started; exec sleep 60",
    );
    sandbox.prepend_path("bin");
    let staging = store(&sandbox).join("staging");
    sandbox.write(staging.join("left-by-a-killed-install/wheels/file"), "");

    let mut child = start(&sandbox, "warpcc toolkit install 13.0");
    while !sandbox.exists("started") {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    sandbox.ok(&format!("sh -c 'kill -TERM {}'", child.id()));
    assert!(!child.wait().unwrap().success());
    assert!(!sandbox.exists(format!("/proc/{}", sandbox.read("started").trim())));
    assert!(sandbox.list(staging).is_empty());
    sandbox.ok("warpcc toolkit list").stderr_has("nothing is installed");
}

/// These paths are users' stored data: no release may stop reading them.
#[test]
fn the_first_store_format_opens() {
    let sandbox = Sandbox::without_toolkit();
    let home = store(&sandbox).display().to_string();
    toolkit(&sandbox, &format!("{home}/toolkits/13.0.0/nvidia/cu13"), "lib", "13.0.48");
    toolkit(&sandbox, &format!("{home}/toolkits/13.0.2/nvidia/cu13"), "lib", "13.0.88");
    sandbox.write(format!("{home}/toolkits/13.0.2/libraries"), "cublas\ncurand");
    tool(&sandbox, &format!("{home}/ptxas/12.2.140/ptxas"), "12.2.140");

    sandbox
        .ok("warpcc toolkit list")
        .stdout_has("13.0.2 +cublas +curand")
        .stdout_has("ptxas 12.2.140");
    sandbox.ok("warpcc toolkit path 13.0").stdout_has("13.0.2/nvidia/cu13");
    sandbox.ok("warpcc toolkit path --ptxas 12.2").stdout_has("12.2.140/ptxas");
    sandbox.fails("warpcc toolkit remove 13.0").stderr_has("could mean 13.0.2 or 13.0.0");
    sandbox.ok("warpcc toolkit remove --ptxas 12.2");
    sandbox.fails("warpcc toolkit path --ptxas 12.2").stderr_has("install --ptxas 12.2");
}

#[test]
fn a_real_cuda_12_install_says_that_it_has_no_nvcc() {
    let mut sandbox = Sandbox::without_toolkit();
    sandbox.allow_downloads();
    sandbox
        .ok("warpcc toolkit install 12.2")
        .stderr_has("has no nvcc")
        .stderr_has("work with clang++");
    sandbox.ok("warpcc doctor").stdout_has("ptxas       12.2.140");
}
