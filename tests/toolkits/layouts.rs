use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use warpcc_driver::Environment;
use warpcc_driver::toolkit::{Layout, Toolkit, Wish};
use warpcc_testkit::{Sandbox, tools};

use crate::{headers, tool, toolkit};

fn environment(sandbox: &Sandbox) -> Environment {
    let names = ["XDG_CACHE_HOME", "XDG_DATA_HOME", "TMPDIR", "PATH", "WARPCC_TOOLKIT_PLACES"];
    let vars = names.map(|name| (name.into(), sandbox.var(name).into())).into();
    Environment { vars, cwd: sandbox.dir(), exe: tools::warpcc(), ..Environment::default() }
}

fn at(sandbox: &Sandbox, path: impl AsRef<Path>) -> Toolkit {
    let wish = Wish { cuda_path: Some(path.as_ref()), ..Wish::default() };
    Toolkit::select_present(wish, &environment(sandbox)).unwrap()
}

fn printed_path(sandbox: &Sandbox, options: &str) -> PathBuf {
    sandbox.ok(&format!("warpcc toolkit path {options}")).stdout.trim_end().into()
}

#[test]
fn each_source_outranks_the_ones_after_it() {
    let mut sandbox = Sandbox::without_toolkit();
    sandbox.fails("warpcc toolkit path").stderr_has("found no CUDA toolkit").stderr_has("hint:");
    let stored = sandbox.var("XDG_DATA_HOME").join("warpcc/store-v1/toolkits/13.0.2/nvidia/cu13");
    toolkit(&sandbox, stored.to_str().unwrap(), "lib", "13.0.88");
    assert_eq!(printed_path(&sandbox, ""), stored);

    let sources = [
        "WARPCC_TOOLKIT_PLACES",
        "PATH",
        "CONDA_PREFIX",
        "VIRTUAL_ENV",
        "CUDA_PATH",
        "CUDA_HOME",
        "WARPCC_TOOLKIT",
    ];
    for name in sources {
        let root = format!("{name} é, x");
        toolkit(&sandbox, &root, "lib64", "12.4.99");
        match name {
            "PATH" => sandbox.prepend_path(format!("{root}/bin")),
            _ => sandbox.set_env(name, &root),
        };
        assert_eq!(printed_path(&sandbox, ""), sandbox.path(root));
    }
    assert_eq!(printed_path(&sandbox, "13.0"), stored);
    assert_eq!(printed_path(&sandbox, "12.4"), sandbox.path("CUDA_HOME é, x"));

    let flag = Wish {
        toolkit: Some("13".as_ref()),
        cuda_path: Some("missing".as_ref()),
        needs_nvcc: true,
    };
    assert_eq!(Toolkit::select_present(flag, &environment(&sandbox)).unwrap().root, stored);
}

#[test]
fn an_unusable_choice_is_an_error() {
    let mut sandbox = Sandbox::without_toolkit();
    toolkit(&sandbox, "good", "lib64", "13.0.88");
    toolkit(&sandbox, "bad", "lib64", "13.0.88");
    fs::remove_file(sandbox.path("bad/include/cuda_runtime.h")).unwrap();
    sandbox.prepend_path("good/bin");
    for name in ["WARPCC_TOOLKIT", "CUDA_HOME", "CUDA_PATH"] {
        let with =
            |value| sandbox.cmd("warpcc toolkit path").env(name, value).fails().stderr_has(name);
        with("bad").stderr_has("has no cuda_runtime.h");
        with("absent").stderr_has("No such file");
    }
    sandbox.cmd("warpcc toolkit path").env("VIRTUAL_ENV", "bad").ok().stdout_has("good");
    sandbox.fails("warpcc toolkit path 12.1").stderr_has("warpcc toolkit install 12.1");
}

#[test]
fn shims_are_not_toolkits() {
    let mut sandbox = Sandbox::without_toolkit();
    toolkit(&sandbox, "real", "lib64", "13.0.88");
    fs::create_dir_all(sandbox.path("shims/bin")).unwrap();
    symlink(tools::warpcc(), sandbox.path("shims/bin/nvcc")).unwrap();
    sandbox.prepend_path("real/bin").prepend_path("shims/bin").set_env("CUDA_HOME", "shims");
    assert_eq!(printed_path(&sandbox, ""), sandbox.path("real"));
    assert!(Toolkit::of_nvcc(Path::new("shims/bin/nvcc"), &environment(&sandbox)).is_none());
}

#[test]
fn debians_parts_are_gathered() {
    let sandbox = Sandbox::without_toolkit();
    let root = "usr/lib/nvidia-cuda-toolkit";
    for path in
        ["usr/bin/nvcc", "usr/bin/ptxas", &format!("{root}/bin/nvcc"), &format!("{root}/bin/cicc")]
    {
        tool(&sandbox, path, "11.8.89");
    }
    headers(&sandbox, "usr/include", "11.8.89");
    sandbox.write(format!("{root}/libdevice/libdevice.10.bc"), "");
    sandbox.write("usr/lib/cuda/version.txt", "");
    for library in ["libcudart.so", "libnvvm.so.4"] {
        sandbox.write(format!("usr/lib/{}-linux-gnu/{library}", std::env::consts::ARCH), "");
    }
    for path in ["usr", "usr/lib/cuda", root, "usr/bin/nvcc"] {
        let found = at(&sandbox, path);
        assert_eq!((found.layout, found.root), (Layout::Debian, sandbox.path(root)), "{path}");
        assert_eq!(found.release.to_string(), "11.8");
    }
    let tree = at(&sandbox, "usr").standard_root(&environment(&sandbox)).unwrap();
    for part in [
        "bin/ptxas",
        "include/cuda_runtime.h",
        "lib64/libcudart.so",
        "nvvm/bin/cicc",
        "nvvm/lib64/libnvvm.so",
        "nvvm/libdevice/libdevice.10.bc",
    ] {
        assert!(tree.join(part).exists(), "{part}");
    }
}

#[test]
fn a_link_tree_follows_its_toolkit() {
    let mut sandbox = Sandbox::without_toolkit();
    let root = "env/lib/python3.12/site-packages/nvidia/cu13";
    toolkit(&sandbox, root, "lib", "13.0.88");
    sandbox.write("env/pyvenv.cfg", "");
    sandbox.set_env("VIRTUAL_ENV", "env");
    // Only a toolkit that has settled gets a stamp, and the stamp is what could go stale.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let tree = printed_path(&sandbox, "--standard");
    assert!(tree.starts_with(sandbox.var("XDG_CACHE_HOME")));
    assert_eq!(at(&sandbox, &tree).root, sandbox.path(root));

    let library = sandbox.write(format!("{root}/lib/libcublas.so.13"), "13");
    assert_eq!(printed_path(&sandbox, "--standard"), tree);
    assert_eq!(sandbox.read(tree.join("lib64/libcublas.so")), "13");
    fs::remove_file(library).unwrap();
    printed_path(&sandbox, "--standard");
    assert_eq!(sandbox.list(tree.join("lib64")), ["libcudart_static.a"]);
    assert_eq!(sandbox.list(root), ["bin", "include", "lib", "nvvm"]);

    let unwritable = sandbox.write("a file", "");
    sandbox.set_env("XDG_CACHE_HOME", unwritable);
    let private = printed_path(&sandbox, "--standard");
    assert!(private.starts_with(sandbox.var("TMPDIR")) && private.join("bin/ptxas").exists());
}

#[test]
fn racing_processes_all_see_a_whole_tree() {
    let sandbox = Sandbox::without_toolkit();
    let (wheels, environment) = (at(&sandbox, tools::cuda_12_wheels()), environment(&sandbox));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let tree = wheels.standard_root(&environment).unwrap();
                assert!(tree.starts_with(sandbox.var("XDG_CACHE_HOME")));
                assert!(tree.join("nvvm/libdevice").exists() && tree.join("include/crt").exists());
            });
        }
    });
}

#[test]
fn bare_clang_builds_with_what_each_real_layout_is_given() {
    let sandbox = Sandbox::without_toolkit();
    let environment = environment(&sandbox);
    sandbox.write("k.cu", "__global__ void k(float* p) { *p = sinf(*p); }");
    sandbox.write(
        "main.c",
        "int cudaDeviceReset(void);\nint main(void) { return cudaDeviceReset(); }",
    );
    for (root, layout, clang) in [
        (tools::cuda_conda(), Layout::Conda, "clang++-22"),
        (tools::cuda_12_wheels(), Layout::SplitWheels, "clang++-22"),
        (tools::cuda_13_0(), Layout::Wheel, "clang++-19"),
        (tools::cuda_newest(), Layout::Wheel, "clang++-22"),
    ] {
        let found = at(&sandbox, &root);
        assert_eq!(found.layout, layout);
        let stand_ins = warpcc_driver::toolkit::stand_ins::folder(&found, &environment).unwrap();
        assert_eq!(stand_ins.is_none(), layout == Layout::Conda);
        sandbox
            .cmd(&format!("{clang} --offload-arch=sm_80 --cuda-device-only -c k.cu"))
            .arg(format!("--cuda-path={}", found.clang_root(&environment).unwrap().display()))
            .args(stand_ins.iter().flat_map(|dir| ["-idirafter".as_ref(), dir.as_path()]))
            .ok();
        let tree = found.standard_root(&environment).unwrap();
        sandbox.cmd("gcc main.c -lcudart -L").arg(tree.join("lib64")).ok();
        assert!(tree.join("nvvm/lib64/libnvvm.so").exists());
        if let Ok(nvcc) = found.tool("nvcc") {
            assert_eq!(Toolkit::of_nvcc(&nvcc, &environment).unwrap().root, root);
        }
    }
}

#[test]
fn bare_nvcc_links_through_a_standard_root() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.c",
        "int cudaDeviceReset(void);\nint main(void) { return cudaDeviceReset(); }",
    );
    let nvcc = printed_path(&sandbox, "--standard").join("bin/nvcc");
    sandbox.ok(&format!("'{}' main.c -lcurand --no-device-link", nvcc.display()));
    assert!(sandbox.exists("a.out"));
}
