//! The repository's own promises: a current reference, working links and one-way dependencies.

use std::fs;
use std::path::{Path, PathBuf};

use warpcc_testkit::Sandbox;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let (mut folders, mut files) = (vec![root().join(folder)], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension() == Some(extension.as_ref()) {
                files.push((path.clone(), fs::read_to_string(path).unwrap()));
            }
        }
    }
    files
}

#[test]
fn the_reference_is_current_and_names_every_variable() {
    let reference = Sandbox::without_toolkit().ok("warpcc reference").stdout;
    let committed = fs::read_to_string(root().join("docs/reference.md")).unwrap();
    assert!(reference == committed, "run: cargo run -- reference > docs/reference.md");

    // warpcc sets these for its own children.
    let internal = ["BISECT", "CALLED", "LINK_PTXAS", "UNIT", ""];
    for (path, text) in
        ["src", "crates/driver/src"].into_iter().flat_map(|folder| files(folder, "rs"))
    {
        for rest in text.split("\"WARPCC_").skip(1) {
            let name = rest.split(|c: char| !c.is_ascii_uppercase() && c != '_').next().unwrap();
            let is_listed = reference.contains(&format!("`WARPCC_{name}="));
            assert!(is_listed || internal.contains(&name), "WARPCC_{name} in {}", path.display());
        }
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    let readme = root().join("README.md");
    let readme = (readme.clone(), fs::read_to_string(readme).unwrap());
    for (page, text) in files("docs", "md").into_iter().chain([readme]) {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.starts_with("http")) {
            assert!(page.with_file_name(target).exists(), "{target} in {}", page.display());
        }
    }
}

#[test]
fn only_the_binary_prints_exits_or_reads_the_environment() {
    for name in ["driver", "fatbin", "jobs"] {
        for (path, text) in files(&format!("crates/{name}/src"), "rs") {
            let code = text.split("#[cfg(test)]").next().unwrap();
            for call in
                ["println!", "print!", "process::exit", "env::var", "env::args", "env::current_dir"]
            {
                assert!(!code.contains(call), "{call} in {}", path.display());
            }
        }
        let manifest =
            fs::read_to_string(root().join(format!("crates/{name}/Cargo.toml"))).unwrap();
        let dependencies =
            manifest.split("[dependencies]").nth(1).unwrap().split("\n[").next().unwrap();
        assert_eq!(dependencies.contains("warpcc"), name == "driver", "{name}");
    }
}
