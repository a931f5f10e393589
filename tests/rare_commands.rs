//! Commands that few builds use. Each script runs bare and behind warpcc, and must print the same.

use warpcc_testkit::{Sandbox, tools};

const PRELUDE: &str = r#"nvcc() { $LAUNCHER "$WARPCC_TOOLKIT/bin/nvcc" -L"$WARPCC_TOOLKIT/lib" "$@"; }
clang() { $LAUNCHER clang++-22 "$@"; }
cuda() { clang --cuda-path="$WARPCC_TOOLKIT" -Wno-unknown-cuda-version --offload-arch=sm_80 -nocudainc "$@"; }
echo '__attribute__((device)) int twice(int x) { return 2 * x; }' > twice.cu
"#;

#[track_caller]
fn prints(expected: &str, script: &str) {
    for launcher in ["env".into(), tools::warpcc()] {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("LAUNCHER", &launcher);
        sandbox.script("case", &format!("{PRELUDE}{script}"));
        let ran = sandbox.cmd("./case").run();
        assert_eq!(ran.stdout, expected, "{}: {ran}", launcher.display());
    }
}

#[test]
fn a_flag_with_shell_syntax_leaves_the_depfile_whole() {
    prints(
        "1\n",
        "touch size.h; echo '#include \"size.h\"' >> twice.cu
        nvcc -M twice.cu -Xcompiler '-DZERO={0}' | grep -c ' size.h'",
    );
}

#[test]
fn a_shell_corrects_its_folder() {
    prints(
        "1\n",
        "mkdir own; touch own/size.h; echo '#include <size.h>' >> twice.cu
        LAUNCHER=\"env PWD=/ $LAUNCHER\"; nvcc -M twice.cu -Xcompiler '-I$PWD/own' | grep -c own/size.h",
    );
}

#[test]
fn a_link_with_a_pattern_and_relocatable_code_makes_a_program_and_runs_it() {
    prints(
        "./a.out one two three 7\n",
        r#"nvcc -dc twice.cu; ar rc libtwice.a twice.o; mkdir parts
        echo 'int printf(const char*, ...);
        int main(int n, char** v) { while (*v) printf("%s ", *v++); return 7; }' | gcc -xc -c - -o parts/main.o
        nvcc libtwice.a -Xlinker 'parts/*.o' -run -run-args 'one two,three'; echo $?"#,
    );
}

#[test]
fn streams_are_read_once_by_the_compiler() {
    prints(
        "1\n1\nlinked\n",
        "cat twice.cu | cuda -x cuda /dev/stdin --cuda-device-only -S -o - | grep -c '^.visible.*twice'
        echo '#define SIZE 3' | cuda twice.cu -include /dev/stdin --cuda-host-only -E -dM | grep -c ' SIZE 3'
        echo 'int one;' | gcc -xc -c - -o one.o
        echo '{ local: *; };' | clang -shared one.o -Wl,--version-script=/dev/stdin && echo linked",
    );
}

#[test]
fn a_header_alone_is_precompiled() {
    prints("a.hpp.pch\n", "touch a.hpp; clang a.hpp && ls a.hpp.*");
}

#[test]
fn the_linker_may_be_asked_for_a_partial_link() {
    prints(
        "joined\n",
        "echo '__device__ int other(); __global__ void k() { other(); }' > k.cu; nvcc -dc k.cu
        clang -nostdlib -no-pie -Wl,-r k.o -o joined && ls joined",
    );
}

#[test]
fn a_link_without_an_arch_is_for_those_that_all_inputs_have() {
    prints(
        "sm_75\n",
        "for arch in 75 80; do set -- \"$@\" -gencode=arch=compute_$arch,code=sm_$arch; done
        echo '__device__ int twice(int); __global__ void k(int* p) { *p = twice(1); }' > k.cu
        nvcc -dc k.cu \"$@\"; nvcc -dc twice.cu $1; nvcc -dlink k.o twice.o -o linked.o
        cuobjdump -lelf linked.o | grep -o 'sm_[0-9]*' | sort -u",
    );
}

#[test]
fn a_clang_pass_that_fails_leaves_its_depfile_and_no_old_output() {
    prints(
        "device.d\ndevice.o\nhost.d\n",
        "touch device.o host.o; echo 'int x = typo;' > device.cu
        printf '#ifndef __CUDA_ARCH__\\n#include \"device.cu\"\\n#endif\\n' > host.cu
        cuda -MD -c device.cu; cuda -MD -c host.cu; ls *.[do]",
    );
}

#[test]
fn clang_reads_response_files_in_its_own_ways() {
    prints(
        "@odd.o\n1\n",
        r"touch @odd.c; clang -x c -c @odd.c; ls @*.o
        printf '%s' '-DDIR=a\b' > flags
        cuda --rsp-quoting=windows @flags twice.cu --cuda-host-only -E -dM | grep -cF 'DIR a\b'",
    );
}

#[test]
fn clang_keeps_its_log() {
    prints(
        "log\n",
        "export CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=log; cuda -c twice.cu; ls log",
    );
}

#[test]
fn kept_files_include_each_other_by_their_names() {
    prints(
        "twice.cudafe1.stub.c\n",
        r#"nvcc --keep -c twice.cu; ls $(sed -n 's/^#include "\(.*stub.c\)"/\1/p' twice.cudafe1.cpp)"#,
    );
}

#[test]
fn a_script_that_is_killed_gives_its_signal() {
    prints(
        "143\n",
        "printf '#!/bin/sh\\nkill $$\\n' > nvcc; chmod +x nvcc; $LAUNCHER ./nvcc -c twice.cu; echo $?",
    );
}
