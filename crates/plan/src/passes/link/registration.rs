//! Makes a shared library's own device link give way to one in another library.
//!
//! Without warpcc, the library would have left its modules to that one, wherever it stands in the
//! loader's order. One that comes earlier wins by itself. This looks for one that comes later.

use std::ffi::OsString;

use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::Builtin;

pub const GIVE_WAY: Builtin = Builtin { name: "give-way", run: give_way };

/// `(void*)-1` is `RTLD_NEXT`. A link that has the `Own` function would give way in its turn.
const MODULE: &str = r#"
#define __cudaRegisterLinkedBinary@ __warpccRegisterOwn@
DEFINE_REGISTER_FUNC(@)
#undef __cudaRegisterLinkedBinary@
__attribute__((weak)) void* dlsym(void*, const char*) throw();
void __cudaRegisterLinkedBinary@(void (*done)(void**), void* fatbin, void* id, void (*use)(void*)) {
  void* next = 0;
  if (dlsym && !dlsym((void*)-1, "__warpccRegisterOwn@"))
    next = dlsym((void*)-1, "__cudaRegisterLinkedBinary@");
  (next ? (__typeof__(&__warpccRegisterOwn@))next : __warpccRegisterOwn@)(done, fatbin, id, use);
}
"#;

/// Rewrites nvlink's list of modules.
fn give_way(args: &[OsString]) -> Outcome {
    let (options, inputs) = split(args);
    let list = read(inputs.first().ok_or("no list was named")?)?;
    let rewrite = |line: &str| {
        let id =
            line.trim().strip_prefix("DEFINE_REGISTER_FUNC(").and_then(|it| it.strip_suffix(')'));
        id.map_or_else(|| format!("{line}\n"), |id| MODULE.replace('@', id))
    };
    let text: String = String::from_utf8_lossy(&list).lines().map(rewrite).collect();
    write_output(options, text.into_bytes())
}
