//! Reading and writing preprocessed text.

use warpcc_trim::{Options, Unsupported, trim};

use crate::{HOST, check, located, trimmed, unit};

#[test]
fn literals_hide_brackets_and_names() {
    check(
        r#"
        - inline auto raw() { return R"x(} )" ;
        - int inside(); )x"; }
        - inline int quotes() { return '}' + '\'' + L'"' + 1'0 + 0x1p-3 + *"\"{"; }
        - int named();
        + int used();"#,
        r#"auto x = used() + u8"named()";"#,
    );
}

#[test]
fn columns_survive_a_dropped_neighbour() {
    let output = trimmed(&unit("int a(); int b(); int c();", "int x = b();"), &Options::new(HOST));
    assert_eq!(located(&output)[0], ("lib.h", 1, "         int b();"));
}

#[test]
fn crlf_and_foreign_bytes_pass_through() {
    let input = b"# 1 \"a.cu\"\r\n# 1 \"\xe9.h\" 1 3\r\nint f\xe9();\r\nint g();\r\n# 2 \"a.cu\" 2\r\nint x = f\xe9();\r\n";
    let expected =
        b"# 1 \"a.cu\"\n# 1 \"\xe9.h\" 3\nint f\xe9();\r\n# 2 \"a.cu\"\nint x = f\xe9();\r\n";
    assert_eq!(trim(input, &Options::new(HOST)).unwrap().text, expected);
}

#[test]
fn only_system_and_toolkit_files_are_trimmed() {
    let input = r#"# 1 "a.cu"
# 1 "/cuda \303\251/include/x.h" 1
int toolkit();
int asked_for();
# 1 "/cuda \303\251/include2/x.h" 1
int neighbour();
# 1 "mine.h" 1
# 1 "mine.h" 3 4
int from_system_macro();
"#;
    let options = Options {
        toolkit_folders: vec!["/cuda é/include".into()],
        roots: vec!["asked_for".into()],
        ..Options::new(HOST)
    };
    let output = trimmed(input, &options);
    let lines: Vec<_> = located(&output).into_iter().map(|(.., line)| line).collect();
    assert_eq!(lines, ["int asked_for();", "int neighbour();", "int from_system_macro();"]);
}

#[test]
fn messages_about_trimmed_headers_are_suspect() {
    let result = trim(unit("int f();", "int x;").as_bytes(), &Options::new(HOST)).unwrap();
    assert!(warpcc_trim::may_have_caused(
        &result.headers,
        b"lib.h(1): warning #177-D: function was declared but never referenced"
    ));
    assert!(!warpcc_trim::may_have_caused(
        &result.headers,
        b"a.cu:1:5: warning: deprecated\nIn file included from lib.h:1:\nlib.h:1:5: note: here"
    ));
    assert!(!warpcc_trim::may_have_caused(
        &result.headers,
        b"a.cu(1): warning #177-D: variable was declared but never referenced"
    ));
}

#[test]
fn what_cannot_be_read_is_refused() {
    let refusal = |input: &str| trim(input.as_bytes(), &Options::new(HOST)).unwrap_err();
    assert_eq!(refusal("int x;"), Unsupported::NotPreprocessed);
    for header in ["#define A 1", "/* { */", "struct S <% %>;"] {
        assert_eq!(refusal(&unit(header, "")), Unsupported::NotPreprocessed);
    }
    for header in ["{", "(]", "\"open", "R\"(open"] {
        assert_eq!(refusal(&unit(header, "")), Unsupported::Malformed);
    }
    assert_eq!(refusal(&unit("#pragma omp declare target", "")), Unsupported::Offloading);
}

#[test]
fn deep_nesting_needs_no_stack() {
    const DEPTH: usize = 50_000;
    for (open, close) in
        [("struct S {", "};"), ("namespace n {", "}"), ("template <", "> class"), ("f(", ")")]
    {
        let header = format!("int unused(); {}{};", open.repeat(DEPTH), close.repeat(DEPTH));
        assert!(!trimmed(&unit(&header, "int x;"), &Options::new(HOST)).contains("unused"));
    }
}

#[test]
fn counted_names_are_spotted_in_outputs() {
    assert!(warpcc_trim::shows_numbering(b"\0_Z2idI9._anon_76EiT_\0"));
    assert!(!warpcc_trim::shows_numbering(b"\0_Z2idIiEiT_\0"));
}

#[test]
fn messages_that_no_missing_declaration_causes_are_not_suspect() {
    let suspect =
        |message: &str| warpcc_trim::may_have_caused(b"other.h\nlib.h", message.as_bytes());
    assert!(!suspect("lib.h(3): warning #20011-D: calling a __host__ function is not allowed"));
    assert!(!suspect(
        "lib.h: In function 'void f()':\nlib.h:3:1: warning: old [-Wdeprecated-declarations]"
    ));
    assert!(suspect(
        "lib.h: In function 'void f()':\nlib.h:3:1: warning: unused [-Wunused-function]"
    ));
}
