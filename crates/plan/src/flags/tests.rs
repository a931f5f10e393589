use proptest::prelude::*;

use super::*;

fn request(dialect: Dialect, line: &str) -> Request {
    let args: Vec<OsString> = line.split(' ').map(OsString::from).collect();
    parse(dialect, &args, &Environment::default()).unwrap()
}

fn cuda_inputs(request: &Request) -> Vec<(&str, bool)> {
    request.inputs.iter().map(|input| (input.path.to_str().unwrap(), input.is_cuda)).collect()
}

#[test]
fn a_flags_value_is_never_an_input_or_a_flag() {
    let nvcc = request(Dialect::Nvcc, "-include a.cu -Xptxas -v -Xcompiler -c -o b.cu c.cpp");
    assert_eq!(
        (cuda_inputs(&nvcc), nvcc.verbose, nvcc.links),
        (vec![("c.cpp", false)], false, true)
    );
    let clang = request(Dialect::Clang, "-Xarch_device -v -MT a.cu -Xcuda-ptxas -c -ob.cu c.cu");
    assert_eq!(
        (cuda_inputs(&clang), clang.verbose, clang.links),
        (vec![("c.cu", true)], false, true)
    );
}

#[test]
fn each_dialect_has_its_own_reach_for_x() {
    let nvcc = request(Dialect::Nvcc, "a.cpp -x cu b.cpp");
    assert_eq!(cuda_inputs(&nvcc), [("a.cpp", true), ("b.cpp", true)]);
    let clang = request(Dialect::Clang, "a.cpp -xcuda b.cpp -x c++ c.cu -x none d.cu");
    assert_eq!(
        cuda_inputs(&clang),
        [("a.cpp", false), ("b.cpp", true), ("c.cu", false), ("d.cu", true)]
    );
}

#[test]
fn a_ptxas_path_may_hold_an_equals_sign() {
    let controls =
        request(Dialect::Nvcc, "--ptxas-path=v=12/ptxas --ptxas-path sm_90a=a=b").controls;
    let expected = [
        (None, PtxasChoice::Path("v=12/ptxas".into())),
        (Arch::parse("90a"), PtxasChoice::Path("a=b".into())),
    ];
    assert_eq!(controls.ptxas, expected);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn tokens_cover_every_word_once_and_in_order(args in prop::collection::vec("-{0,2}(o|x|c|Xclang|arch|MF|é|=|a\\.cu){0,3}", 0..8)) {
        let args: Vec<OsString> = args.into_iter().map(OsString::from).collect();
        for rows in [nvcc::ROWS, clang::ROWS] {
            let words: Vec<OsString> = tokenize(&args, rows).iter().flat_map(|token| token.words.to_vec()).collect();
            prop_assert_eq!(&words, &args);
        }
    }

    #[test]
    fn unknown_flags_pass_through_in_order(flags in prop::collection::vec("--?future-[a-z=,]{0,8}", 1..6)) {
        for dialect in [Dialect::Nvcc, Dialect::Clang] {
            let request = request(dialect, &format!("--explain {} --no-pch", flags.join(" ")));
            prop_assert_eq!(&request.args, &request.direct_args);
            prop_assert_eq!(request.args, flags.iter().map(OsString::from).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_quoted_response_file_reads_back(values in prop::collection::vec("-D[a é'\"\\\\\n,]{1,8}", 1..5)) {
        let folder = tempfile::tempdir().unwrap();
        let quoted = values.iter().map(|value| format!("\"{}\"\r\n", value.replace('\\', "\\\\").replace('"', "\\\"")));
        std::fs::write(folder.path().join("flags"), quoted.collect::<String>()).unwrap();
        let environment = Environment { cwd: folder.path().into(), ..Environment::default() };
        let request = parse(Dialect::Clang, &["@flags".into()], &environment).unwrap();
        prop_assert_eq!(request.args, values.iter().map(OsString::from).collect::<Vec<_>>());
    }
}
