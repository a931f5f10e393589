//! Whatever a lookup could find stays.

use crate::check;

#[test]
fn every_declaration_of_a_mentioned_name_stays() {
    check(
        r#"
        + typedef long big;
        - typedef short small;
        + int f(int);
        + int f(int = 3) asm("other");
        + namespace n { int f(big); }
        + template <class T> T f(T*);
        - int g(small);"#,
        "int x = f(1);",
    );
}

#[test]
fn each_kind_of_declaration_goes_when_unused() {
    check(
        "
        - struct S { int a; S() : a{1} {} int operator()(int) const; };
        - enum E { one, two };
        - enum class F : int;
        - typedef struct { int a; } T, *P;
        - typedef void (*Callback)(int);
        - template <class A> using Alias = A*;
        - template <class A> concept C = requires(A a) { a + 1; };
        - template <class A> requires C<A> && (sizeof(A) > 1) auto h(A a) -> Alias<A> { return &a; }
        - template <class A> constexpr bool v = sizeof(A) < 4;
        - extern int counter;
        - inline int (larger)(int a) { return a; }
        - using ::larger;",
        "int x;",
    );
}

#[test]
fn an_enumerator_keeps_its_enumeration() {
    check(
        "
        + enum E { one, two = 2 };
        - enum class F { one, two };",
        "int x = two;",
    );
}

#[test]
fn members_are_not_namespace_names() {
    check(
        "
        - int width(int);
        - int count(int);
        + struct Base { };
        + inline int twice(int count) { return count * 2; }",
        "int f(S s) { return s.width + s.Base::n + twice(1); }",
    );
}

#[test]
fn unused_members_go_unless_they_shape_the_class() {
    check(
        "
        + struct S {
        + public:
        + int field;
        + S();
        + operator int();
        + virtual void dynamic();
        + void later() override;
        + int* begin();
        + int used();
        - int unused();
        - typedef int unused_type;
        - struct Unused { int a; };
        - static constexpr int limit = 3;
        - friend class Gone;
        + };
        + inline S::S() {}
        + inline int S::used() { return 1; }
        - inline int S::unused() { return 2; }
        - struct Gone { Gone(); int used(); };
        - inline Gone::Gone() {}
        - inline int Gone::used() { return 3; }",
        "int x = S().used();",
    );
}

#[test]
fn a_structured_binding_looks_up_get() {
    check(
        "
        + template <int I, class T> int get(T);",
        "void f(P p) { auto& [a, b] = p; }",
    );
    check(
        "
        - template <int I, class T> int get(T);",
        "void f(P p) {}",
    );
}

#[test]
fn a_suffix_keeps_its_literal_operator() {
    check(
        r#"
        + constexpr int operator""ms(unsigned long long) { return 1; }
        + int operator""_w(const char*, unsigned long);
        - constexpr int operator""h(unsigned long long) { return 1; }"#,
        r#"int h = 1'000ms + "a"_w;"#,
    );
}

#[test]
fn a_specialisation_needs_the_classes_among_its_arguments() {
    check(
        "
        + template <class T> struct Trait;
        + struct Live {};
        - struct Dead {};
        - typedef Dead Renamed;
        - template <class T> struct Box;
        + template <> struct Trait<Live> {};
        + template <> struct Trait<int> {};
        + template <class T> struct Trait<T*> {};
        - template <> struct Trait<const Dead*> {};
        - template <class T> struct Trait<Box<T>> {};
        + extern template struct Trait<char>;
        - extern template struct Trait<Renamed>;",
        "Trait<Live> x;",
    );
}

#[test]
fn an_argument_that_may_be_another_type_is_no_need() {
    check(
        "
        + template <class T> struct Trait;
        + struct Holder { typedef int Inner; };
        + struct Inner {};
        + template <> struct Trait<Holder::Inner> {};
        + struct Twice {};
        + namespace n { typedef long Twice; }
        + template <> struct Trait<n::Twice> {};",
        "Trait<int> x;",
    );
}

#[test]
fn an_overload_needs_the_class_that_it_deduces() {
    check(
        "
        - template <class T> struct Box;
        + template <class T> void swap(T&, T&);
        - template <class T> void swap(Box<T>&, Box<T>&);
        - template <class T> bool operator==(const Box<T>&, const Box<T>&);
        + struct Converts { Converts(int); };
        + bool operator<(Converts, Converts);",
        "void f(int a) { swap(a, a); }",
    );
}

#[test]
fn an_alias_of_the_same_name_and_a_function_type_are_deduced_too() {
    check(
        "
        + namespace n {
        - template <class T> struct Box;
        - template <class T> bool operator==(const Box<T>&, const Box<T>&);
        - template <class R, class... A> bool operator!=(const Box<R(A...)>&, int);
        + namespace inner {
        - template <class T> using Box = n::Box<T*>;
        + }
        + }",
        "int x;",
    );
    check(
        "
        + template <class T> struct Box;
        + struct Holder { template <class T> using Box = T*; };
        + namespace n {
        + template <class T> using Box = Holder::Box<T>;
        + template <class T> bool operator==(Box<T>, Holder);
        + }",
        "int x;",
    );
}

/// An overloaded function's name, like an alias or a cast, gives no deduction and can then convert.
#[test]
fn a_parameter_that_has_another_source_lets_an_argument_convert() {
    for (mark, overload) in [
        ('-', "template <class T, class U> void put(U, Box<T>);"),
        ('-', "template <class T> void put(typename Box<T>::size, const Box<T>&);"),
        ('-', "template <class T> void put(T, Box<T>&);"),
        ('+', "template <class T> void put(T, Box<T>);"),
        ('+', "template <class T = int> void put(int, Box<T>);"),
        ('+', "template <class... T> void put(int, Box<T...>);"),
        ('+', "template <class R, class... A> void put(R (*)(A...), const Box<R(A...)>&);"),
    ] {
        let header = format!(
            "{mark} template <class...> struct Box;
            + template <class T> void put(T, ...);
            {mark} {overload}"
        );
        check(&header, "void f() { put(1, overloaded); }");
    }
}

#[test]
fn braces_and_explicit_arguments_can_convert_to_a_dead_class() {
    check(
        "
        - template <class T> struct Box;
        + template <class T> void put(long, T);
        - template <class T> void put(Box<T>, int);",
        "void f() { put(1, 2); }",
    );
    check(
        "
        + template <class T> struct Box;
        + template <class T> void put(long, T);
        + template <class T> void put(Box<T>, int);",
        "void f() { put({1}, 2); }",
    );
    check(
        "
        + template <class T> struct Box;
        + template <class T> void put(long, T);
        + template <class T> void put(Box<T>, int);",
        "void f() { put<int>(1, 2); }",
    );
}

#[test]
fn an_operator_that_hides_another_stays() {
    check(
        "
        + namespace n {
        + template <class T> struct Box;
        - template <class T> struct Bag;
        + template <class T> int operator+(Box<T>, int);
        - template <class T> int operator+(Bag<T>, int);
        + }",
        "struct S {}; int operator+(S, int);",
    );
}

#[test]
fn a_class_first_named_in_passing_stays_declared() {
    check(
        "
        + void first(struct S*);
        - void second(struct S*);",
        "namespace n { void f(struct S*); }",
    );
}

#[test]
fn a_friend_that_works_without_its_class_keeps_it() {
    check(
        "
        + struct A { friend int f(int) { return 1; } };
        - struct B { friend int f(B) { return 2; } };",
        "int f(int); int x = f(1);",
    );
}

#[test]
fn what_is_not_understood_stays_with_all_that_it_mentions() {
    check(
        r#"
        + typedef int Part;
        + int (*returns_pointer(Part))(int);
        + static_assert(sizeof(Part) == 4, "");
        + template <int N, bool = N < 3> int odd() { return N; }
        + using namespace n;
        - int unused();"#,
        "int x;",
    );
}

#[test]
fn the_enumerators_of_a_member_defined_outside_are_members() {
    check(
        "+ struct S {\n+ enum E : int;\n+ };\n+ enum S::E : int { fast };",
        "template <class T> auto has(T t) -> decltype(t.fast); int x = has(S());",
    );
}

#[test]
fn an_attribute_does_not_hide_a_structured_binding() {
    check(
        "+ template <> struct tuple_size<P> {};",
        "void f(P p) { auto __attribute__((unused)) [a, b] = p; }",
    );
}
