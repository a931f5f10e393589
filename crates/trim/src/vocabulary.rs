//! The names that mean something to the compilers themselves.

use crate::symbols::{FIRST_NAME, Symbol, Symbols};
use crate::{Options, Pass};

/// Looked up by the language or by the front end with no mention in the source.
const LANGUAGE: &str = "begin end initializer_list type_info size_t ptrdiff_t nullptr_t max_align_t va_list \
    __gnuc_va_list nothrow_t align_val_t destroying_delete_t bad_alloc bad_array_new_length bad_cast bad_typeid \
    terminate strong_ordering weak_ordering partial_ordering less greater equal equivalent unordered \
    coroutine_traits coroutine_handle promise_type get_return_object get_return_object_on_allocation_failure \
    initial_suspend final_suspend unhandled_exception return_void return_value yield_value await_transform \
    await_ready await_suspend await_resume from_address address __impl";

/// Looked up for a structured binding.
const BINDINGS: &str = "get tuple_size tuple_element type value";

/// Used by the code that cudafe++ and cicc generate, and by `crt/host_runtime.h`.
const GENERATED: &str = "exit atexit move forward dim3 uint3 threadIdx blockIdx blockDim gridDim warpSize \
    cudaError_t cudaSuccess cudaStream_t cudaKernel_t cudaLaunchKernel __cudaLaunchKernel __cudaLaunchKernel_helper \
    __nv_lambda_preheader_injection \
    __cudaGetKernel __cudaPushCallConfiguration cudaGetParameterBufferV2 cudaLaunchDeviceV2 \
    __cudaCDP1GetParameterBufferV2 __cudaCDP1LaunchDeviceV2 __cudaCDP2GetParameterBufferV2 __cudaCDP2LaunchDeviceV2";

/// Functions that optimisers call in place of others. Their declarations give those calls their attributes and
/// assembler names, and gcc makes some calls only to functions that it has seen declared.
const LIBRARY_CALLS: &str = "memcpy memmove memset memcmp memchr mempcpy bcmp bcopy bzero strlen strnlen strcpy \
    stpcpy strncpy stpncpy strcat strncat strcmp strncmp strchr strrchr strstr strdup strndup wcslen malloc calloc \
    realloc free abort abs labs llabs printf vprintf fprintf vfprintf sprintf snprintf vsprintf vsnprintf puts \
    putchar fputs fputc fwrite puts_unlocked putchar_unlocked fputs_unlocked fputc_unlocked fwrite_unlocked";

/// The same for the host's mathematics, where each also has an `f` and an `l` form.
const MATH_CALLS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cexp copysign cos cosh erf erfc exp exp10 \
    exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log log10 log1p log2 \
    logb lrint lround modf nearbyint pow remainder rint round roundeven scalbn significand sin sincos sinh sqrt tan \
    tanh tgamma trunc";

/// Called, with some of those, by the host functions that `crt/host_runtime.h` defines.
const RUNTIME_CALLS: &str = "__isinf __isnan __signbit";

/// Attributes known to do nothing for a declaration that is not used.
const INERT_ATTRIBUTES: &str = "gnu clang abi_tag access aligned alloc_align alloc_size always_inline artificial \
    assume_aligned cold const cudart_builtin deprecated device_builtin error exclude_from_explicit_instantiation \
    flatten format format_arg gnu_inline grid_constant hot leaf lifetimebound malloc may_alias maybe_unused \
    min_vector_width mode no_sanitize no_sanitize_address no_unique_address nodebug nodiscard noinline nonnull \
    nonstring noreturn nothrow nv_pure packed pure returns_nonnull returns_twice sentinel simd target unused \
    vector_size visibility warn_unused_result warning";

/// Attributes that reach the symbol table even from inside a function.
const EMITTING_ATTRIBUTES: &str = "used retain section constructor destructor weak weakref";

#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) enum Attribute {
    #[default]
    Unknown,
    Inert,
    Emitting,
    DeviceSymbol,
    Host,
    Device,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Meaning {
    pub attribute: Attribute,
    pub is_implicit: bool,
    pub is_for_bindings: bool,
    pub is_library_call: bool,
    /// For `__builtin_f`, the `f` that it may become a call to.
    pub library_form: Option<std::num::NonZero<Symbol>>,
}

/// The meaning of every symbol, by number.
pub(crate) fn meanings(symbols: &Symbols, options: &Options) -> Vec<Meaning> {
    let mut meanings = vec![Meaning::default(); symbols.count()];
    let mut mark = |words: &str, forms: &[(&str, &str)], set: &dyn Fn(&mut Meaning)| {
        for word in words.split(' ') {
            for (before, after) in forms {
                if let Some(symbol) = symbols.find([before, word, after].concat().as_bytes()) {
                    set(&mut meanings[symbol as usize]);
                }
            }
        }
    };
    let as_written = &[("", "")];
    for words in [LANGUAGE, GENERATED].into_iter().chain(options.roots.iter().map(String::as_str)) {
        mark(words, as_written, &|meaning| meaning.is_implicit = true);
    }
    mark(BINDINGS, as_written, &|meaning| meaning.is_for_bindings = true);
    mark(LIBRARY_CALLS, &[("", ""), ("__", "_chk")], &|meaning| meaning.is_library_call = true);
    if options.pass == Pass::Host {
        for calls in [MATH_CALLS, RUNTIME_CALLS] {
            mark(calls, &[("", ""), ("", "f"), ("", "l")], &|it| it.is_library_call = true);
        }
    }
    for (words, attribute) in [
        (INERT_ATTRIBUTES, Attribute::Inert),
        (EMITTING_ATTRIBUTES, Attribute::Emitting),
        ("global constant managed", Attribute::DeviceSymbol),
        ("host", Attribute::Host),
        ("device", Attribute::Device),
    ] {
        mark(words, &[("", ""), ("__", "__")], &|meaning| meaning.attribute = attribute);
    }
    for (symbol, meaning) in (0..).zip(&mut meanings).skip(FIRST_NAME as usize) {
        let spelling = symbols.spelling(symbol);
        meaning.is_library_call |=
            spelling.starts_with(b"__cxa_") || spelling.starts_with(b"_Unwind_");
        meaning.library_form =
            spelling.strip_prefix(b"__builtin_").and_then(|f| symbols.find(f)?.try_into().ok());
    }
    meanings
}
