//! The repository's own promises: a current reference, working links and one-way dependencies.

mod imports;

use std::fs;
use std::path::{Path, PathBuf};

use warpcc_testkit::Sandbox;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn crates() -> Vec<PathBuf> {
    let members = fs::read_dir(root().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    members.chain([root().to_owned(), root().join("xtask")]).collect()
}

fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<(PathBuf, String)> {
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
    for (path, text) in ["", "crates/base/", "crates/driver/", "crates/plan/", "crates/toolkit/"]
        .into_iter()
        .flat_map(|folder| files(format!("{folder}src"), "rs"))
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

/// A library crate's code, without its tests.
fn code(name: &str) -> Vec<(PathBuf, String)> {
    let without_tests = |(path, text): (PathBuf, String)| {
        (path, text.split("#[cfg(test)]").next().unwrap().to_owned())
    };
    let files = files(format!("crates/{name}/src"), "rs").into_iter();
    files.filter(|(path, _)| !path.ends_with("tests.rs")).map(without_tests).collect()
}

#[test]
fn only_the_binary_prints_exits_or_reads_the_environment() {
    let names = crates().into_iter().filter(|folder| folder.parent().unwrap().ends_with("crates"));
    for folder in names.filter(|folder| !folder.ends_with("testkit")) {
        for (path, code) in code(folder.file_name().unwrap().to_str().unwrap()) {
            for call in
                ["println!", "print!", "process::exit", "env::var", "env::args", "env::current_dir"]
            {
                assert!(!code.contains(call), "{call} in {}", path.display());
            }
        }
    }
}

#[test]
fn planning_starts_no_process_and_writes_no_file() {
    let forbidden = [
        "std::process",
        "fs::write",
        "File::create",
        "File::options",
        "create_dir",
        "remove_file",
        "Engine",
    ];
    // Builtins write through this one, when they run.
    for (path, code) in code("plan").iter().filter(|(path, _)| !path.ends_with("builtins/io.rs")) {
        forbidden
            .iter()
            .for_each(|call| assert!(!code.contains(call), "{call} in {}", path.display()));
    }
}
