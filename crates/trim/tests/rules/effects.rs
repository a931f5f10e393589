//! Whatever changes the output without being named stays.

use warpcc_trim::{Options, Pass};

use crate::{DEVICE, HOST, check, check_in, trimmed, unit};

#[test]
fn definitions_that_emit_a_symbol_stay() {
    check(
        "
        + int function() { return 1; }
        + static int local() { return 1; }
        + int variable;
        + extern int initialised = 1;
        + struct Guard { Guard(int); ~Guard(); };
        + Guard::~Guard() = default;
        + static Guard guard(variable);
        - Guard declared(Guard);
        + struct Holder { static inline int counter = function(); };
        + @(device)@ constexpr int on_device = 1;
        + @(global)@ void kernel();
        + @(used)@ inline void marked() {}
        + [[gnu::constructor]] inline void early() {}
        + @(from_the_future)@ inline void unknown() {}
        + inline @(device)@ int counts() { static @(device)@ int n; return n; }
        - @(always_inline, __nonnull__(1))@ inline void inert(int*) {}",
        "int x;",
    );
}

#[test]
fn only_the_device_pass_drops_constants() {
    check_in(HOST, "+ inline constexpr int constant = 1;", "int x;");
    check_in(
        DEVICE,
        "- constexpr int internal = 1;\n+ extern const int external;\n+ constexpr int external = 1;",
        "int x;",
    );
}

#[test]
fn an_explicit_instantiation_keeps_every_member() {
    check(
        "
        + template <class T> struct Box {
        + void unused();
        + };
        + template <class T> void Box<T>::unused() {}",
        "template struct Box<int>;",
    );
}

#[test]
fn unnamed_types_keep_their_numbers() {
    check(
        "
        + enum { first };
        + constexpr auto closure = [] {};",
        "enum { second };",
    );
}

#[test]
fn unused_code_that_instantiates_a_kernel_stays() {
    check(
        "
        + template <class T> @(global)@ void kernel(T) {}
        + template <class T> struct Launcher { void go() { kernel<<<1, 1>>>(T()); } };
        + inline void instantiates() { Launcher<int>().go(); }
        - template <class T> void waits() { Launcher<T>().go(); }
        - inline void harmless() {}",
        "int x;",
    );
}

#[test]
fn an_operator_can_instantiate_a_kernel() {
    check("
        + template <class T> @(global)@ void kernel(T) {}
        + namespace n { struct Lazy {}; template <class T> void operator+(T a, T) { kernel<<<1, 1>>>(a); } }
        + inline void instantiates(n::Lazy a) { a + a; }", "int x;");
}

#[test]
fn a_member_that_forces_a_registration_stays() {
    check_in(
        HOST,
        "
        + template <class T> struct Entry { static int id; };
        + template <class T> int Entry<T>::id = enrol();
        + template <class T> struct Registered { typedef Force<&Entry<T>::id> force; };",
        "Registered<int> x;",
    );
}

#[test]
fn unused_code_keeps_its_place_in_the_order_of_instantiation() {
    check_in(
        HOST,
        "
        + template <class T> T on_host(T a) { return a; }
        + inline int first() { return on_host(1); }
        - template <class T> @(device)@ T on_device(T a) { return a; }
        - inline @(device)@ int second() { return on_device(1); }",
        "int x;",
    );
    check_in(
        DEVICE,
        "
        - template <class T> T on_host(T a) { return a; }
        - inline int first() { return on_host(1); }
        + template <class T> @(device)@ T on_device(T a) { return a; }
        + inline @(device)@ int second() { return on_device(1); }",
        "int x;",
    );
}

#[test]
fn relaxed_constexpr_makes_constexpr_templates_device_code() {
    check_in(
        Pass::Device { relaxed_constexpr: true },
        "
        + template <class T> constexpr T same(T a) { return a; }
        + inline int first() { return same(1); }",
        "int x;",
    );
    check_in(
        DEVICE,
        "
        - template <class T> constexpr T same(T a) { return a; }
        - inline int first() { return same(1); }",
        "int x;",
    );
}

#[test]
fn the_host_compiler_sees_every_derived_class() {
    check_in(
        HOST,
        "
        + struct Base { virtual int f() { return 1; } };
        + struct Derived : Base { int f() { return 2; } };",
        "int g(Base* b) { return b->f(); }",
    );
    check_in(
        DEVICE,
        "
        + struct Base { virtual int f() { return 1; } };
        - struct Derived : Base { int f() { return 2; } };",
        "int g(Base* b) { return b->f(); }",
    );
}

#[test]
fn functions_that_compilers_call_by_themselves_stay() {
    check_in(
        HOST,
        r#"
        + extern "C" int puts(const char*);
        + extern "C" void sincosf(float, float*, float*);
        - template <class T> void sincosf(T);
        + extern "C" int toupper(int) asm("other");
        + void* operator new(unsigned long);
        + extern "C" void exit(int);
        - extern "C" int tolower(int);"#,
        "int x = __builtin_toupper(1);",
    );
}

#[test]
fn a_use_of_the_users_static_function_stays() {
    let input = "# 1 \"a.cu\"\nstatic int hook();\n# 1 \"lib.h\" 1 3\ninline int calls() { return hook(); }\n";
    assert!(trimmed(input, &Options::new(DEVICE)).contains("calls"));
}

#[test]
fn pragmas_stay_or_go_by_their_kind() {
    check(
        "
        +#pragma pack(push, 1)
        -#pragma nv_exec_check_disable
        - template <class T> void unused(T) {
        +#pragma GCC diagnostic push
        -#pragma unroll
        - for (;;) {} }
        +#pragma nv_exec_check_disable
        + template <class T> void used(T) {
        +#pragma unroll steps
        + for (;;) {} }
        + constexpr int steps = 2;
        +#pragma omp threadprivate(other)
        + int follows();",
        "void f() { used(1); }",
    );
}

#[test]
fn effects_travel_through_what_is_hard_to_read() {
    check_in(
        HOST,
        "
        + template <class T> struct Entry { static int id; typedef Force<&id> force; };
        + template <class T> int Entry<T>::id(enrol());
        + struct Enrols : Entry<int> {};",
        "int x;",
    );
    check(
        "
        + template <int N, bool = N < 3> @(global)@ void kernel();
        + inline void instantiates() { kernel<1><<<1, 1>>>(); }",
        "int x;",
    );
}

#[test]
fn the_place_for_lambda_wrappers_stays() {
    check("+ struct __nv_lambda_preheader_injection {};", "int x;");
}

#[test]
fn references_from_the_host_to_device_variables_stay() {
    let header = |mark| {
        format!("+ @(constant)@ int table[2];\n{mark} inline int reads() {{ return table[0]; }}")
    };
    check_in(HOST, &header('+'), "int x;");
    check_in(DEVICE, &header('-'), "int x;");
}

#[test]
fn cicc_emits_the_static_locals_of_unused_functions() {
    let header = |mark| format!("{mark} inline @(device)@ int f() {{ static int n; return n; }}");
    check_in(DEVICE, &header('+'), "int x;");
    check_in(HOST, &header('-'), "int x;");
}

#[test]
fn a_name_alone_can_instantiate() {
    check(
        "
        + template <class T> @(global)@ void kernel(T) {}
        + using Bound = Launcher<kernel<float>>;
        + template <class T> struct Op { using Bound = Launcher<kernel<T>>; };
        + typedef Op<int> IntOp;
        + typedef IntOp::Bound Inner;
        - typedef Op<long> LongOp;
        + template <class T> auto go(T a) { kernel<<<1, 1>>>(a); }
        + template <class T> using Result = decltype(go(T()));
        + Result<short> declared();",
        "int x;",
    );
    check_in(
        HOST,
        "
        + template <class T> struct Entry { static int id; typedef Force<id> force; };
        + template <class T> int Entry<T>::id = enrol();",
        "Entry<int> x;",
    );
}

#[test]
fn a_global_operator_is_used_through_any_class() {
    check(
        "
        + template <class T> @(global)@ void kernel(T) {}
        + namespace n { struct Lazy {}; }
        + template <class T> void operator+(T a, T) { kernel<<<1, 1>>>(a); }
        + inline void instantiates(n::Lazy a) { a + a; }",
        "int x;",
    );
}

#[test]
fn an_explicit_instantiation_reaches_a_nested_class_defined_outside() {
    check(
        "
        + template <class T> struct Box { struct Inside; };
        + template <class T> struct Box<T>::Inside {
        + void unused() {}
        + };",
        "template struct Box<int>;",
    );
}

#[test]
fn what_is_numbered_outside_function_bodies_stays() {
    check(
        "
        + struct Ops { static constexpr auto add = [](int a) { return a; }; };
        + using Less = decltype([] {});
        + inline void call(void (*)() = [] {}) {}
        + typedef struct { int a; } *Handle;
        - typedef struct { int a; } Named;
        - inline void inside() { auto f = [] {}; }
        - void takes(int (&)[2], int *[3], int rows[][2]);",
        "int x;",
    );
}

#[test]
fn what_later_code_can_tell_stays() {
    check(
        "
        + struct Node;
        + inline bool early() { return is_complete<Node>::value; }
        + struct Node {};
        - inline bool late() { return is_complete<Node>::value; }
        + template <int N> struct Mark { friend auto seen(Tag<N>) { return 1; } using type = int; };
        + using Slot = Mark<0>::type;
        + inline void optional() { int hook() @(weak)@; }
        + inline void renames() { extern int hook() asm(\"other\"); }",
        "int x;",
    );
}

#[test]
fn a_defaulted_function_that_nvcc_warns_of_stays() {
    check(
        "
        + struct Warned { @(device)@ Warned() = default; };
        - struct Quiet { Quiet() = default; };",
        "int x;",
    );
}

#[test]
fn an_unoptimised_host_keeps_every_use_of_an_internal_variable_template() {
    let input = unit(
        "template <class T> constexpr bool internal = true;
         template <class T> inline constexpr bool shared = true;
         template <class T> using First = Flag<internal<int>>;
         template <class T> using Second = Flag<shared<int>>;",
        "int x;",
    );
    let text = trimmed(&input, &Options { emits_unused_constants: true, ..Options::new(HOST) });
    assert!(text.contains("First") && !text.contains("Second"), "{text}");
    assert!(!trimmed(&input, &Options::new(HOST)).contains("First"));
}
