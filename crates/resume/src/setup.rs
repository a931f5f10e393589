//! The task as the process sees it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::history::Mark;
use crate::image::Name;
use crate::names::Names;
use crate::store::Store;
use crate::task::{Arg, Environment, Result, Task};
use crate::{folder, machine};

/// Changes with the meaning of anything that is stored.
const FORMAT: u32 = 3;

/// glibc then asks for huge pages for its heap, which spares most of a compiler's page faults.
const HUGE_HEAP: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");

pub struct Setup<'a> {
    pub store: &'a Store,
    pub task: &'a Task<'a>,
    pub args: Vec<OsString>,
    pub env: Environment,
    pub cwd: Vec<u8>,
    pub names: Names,
    /// Of all but the source, the inputs, the real names and the variables that it has to ask for.
    pub key: Name,
    /// Tells this source from others with the same key.
    pub source: Mark,
}

pub fn digest(value: &impl serde::Serialize) -> Name {
    blake3::hash(&postcard::to_stdvec(value).expect("plain data serializes")).into()
}

impl<'a> Setup<'a> {
    /// `source` is the word for an [`Arg::Source`].
    pub fn new(
        store: &'a Store,
        task: &'a Task,
        mut names: Names,
        source: OsString,
    ) -> Result<Self> {
        let word = |(index, arg): (usize, &Arg)| match arg {
            Arg::Word(word) => word.clone(),
            Arg::Name(name) => OsString::from_vec(names.hide(name.as_bytes())),
            Arg::Source(_) => source.clone(),
            Arg::Text(file) | Arg::Input(file) | Arg::Output(file) => {
                folder::alias(index, file).into()
            }
        };
        let args: Vec<OsString> = task.args.iter().enumerate().map(word).collect();
        let real_cwd = task.cwd.canonicalize()?;
        let cwd = names.hide(real_cwd.as_os_str().as_bytes());
        let mut env = task.env.clone();
        env.retain(|(name, _)| name != "TMPDIR");
        env.push(("TMPDIR".into(), folder::ALIAS.into()));
        // The shell through which nvcc runs its steps sets `PWD` too.
        for (name, value) in [("PWD", real_cwd.as_os_str()), (HUGE_HEAP.0, HUGE_HEAP.1.as_ref())] {
            if env.iter().all(|(given, _)| given != name) {
                env.push((name.into(), value.into()));
            }
        }
        for (_, value) in env.iter_mut().filter(|(name, _)| name == "PWD") {
            *value = OsString::from_vec(names.hide(value.as_bytes()));
        }
        let keyed = env.iter().filter(|(name, _)| name == "PWD" || (task.is_read_unseen)(name));
        let mut keyed: Vec<_> = keyed.collect();
        keyed.sort();
        let program = task.program.as_os_str();
        let key = digest(&(FORMAT, machine::identity()?, program, &args, keyed, &cwd));
        Ok(Self { store, task, args, env, cwd, names, key, source: Mark::default() })
    }
}
