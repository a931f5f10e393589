//! Another user's toolkit folder, search paths, home and language.

use std::os::unix::fs::symlink;

use warpcc_testkit::tools;

use crate::{NVCC, Project, in_both_dialects, steps_run};

const SOURCE: &str = "#include <vector>\n__global__ void fill(int *p) { *p = 1; }\n";

#[test]
fn other_ways_to_the_same_tools_run_nothing() {
    in_both_dialects(|project| {
        project.check_out("one", SOURCE);
        project.build("one", "");
        project.write("mine/lib/libother.so", "");
        std::fs::create_dir(project.path("mine/bin")).unwrap();
        symlink(tools::program("gcc"), project.path("mine/bin/gcc")).unwrap();
        project.sandbox.prepend_path("mine/bin");
        let mine = project.path("mine");
        project.sandbox.set_env("LD_LIBRARY_PATH", mine.join("lib")).set_env("LC_ALL", "C.UTF-8");
        let cache = project.var("XDG_CACHE_HOME").join("warpcc");
        project.sandbox.set_env("HOME", &mine).set_env("XDG_CACHE_HOME", mine.join("cache"));
        project.sandbox.set_env("WARPCC_CACHE_DIR", cache);
        assert_eq!(steps_run(&project.build_as_bare("one", "")), [""; 0]);
    });
}

#[test]
fn a_search_path_that_leads_to_another_tool_is_a_miss() {
    let project = Project::new(NVCC, &tools::cuda_13_0());
    project.check_out("one", SOURCE);
    project.build("one", "");
    project.script("mine/as", "echo my assembler >&2; exit 1");
    let path = format!("{}:{}", project.path("mine").display(), project.var("PATH").display());
    project.command("warpcc", "one", "").env("PATH", path).fails().stderr_has("my assembler");

    // cc1plus needs it, and nvcc and gcc do not.
    project.write("mine/libmpfr.so.6", "not a library");
    project.command("warpcc", "one", "").env("LD_LIBRARY_PATH", project.path("mine")).fails();
}

#[test]
fn a_copy_of_the_toolkit_runs_nothing() {
    in_both_dialects(|project| {
        project.check_out("one", SOURCE);
        project.build("one", "");
        // A hard link would change the files' times under the other tests.
        project.ok("cp -a $CUDA copy");
        let copy = project.path("copy");
        project.sandbox.set_env("CUDA", &copy).set_env("WARPCC_TOOLKIT", &copy);
        assert_eq!(steps_run(&project.build_as_bare("one", "")), [""; 0]);

        let header = copy.join("include/cuda_runtime.h");
        std::fs::remove_file(&header).unwrap();
        project.write(header, "#error changed\n");
        project.command("warpcc", "one", "").fails().stderr_has("changed");
    });
}
