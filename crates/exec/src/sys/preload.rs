//! Puts `preload.c` into a program that has just started, and reads what it logs.

use std::cell::UnsafeCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{mem, ptr};

use libc::sock_filter;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};
use warpcc_action::Access;

use super::support::Watching;
use super::tracee::Tracee;
use super::{procfs, seccomp};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
/// glibc then asks for huge pages for its heap, which spares most of a compiler's page faults.
const HUGE_HEAP: &[u8] = b"GLIBC_TUNABLES=glibc.malloc.hugetlb=1";
const SHARED_OFFSET: usize = 256 << 10;
const LOG_SIZE: usize = 256 << 10;
const SIZE: usize = SHARED_OFFSET + size_of::<Shared>();
const _: () = assert!(LIBRARY.len() <= SHARED_OFFSET);

/// As `preload.c` declares it.
#[repr(C)]
struct Shared {
    lock: AtomicU32,
    used: AtomicU32,
    loaded: AtomicU32,
    lost_variable: AtomicU32,
    paths_off: AtomicU32,
    filter_length: u32,
    filter: [sock_filter; 256],
    work: [u8; 4096],
    log: UnsafeCell<[u8; LOG_SIZE]>,
}

/// One file in memory holds the library and, after it, what an action's programs share with the watch.
pub struct Preload {
    _file: File,
    pub path: PathBuf,
    memory: *mut u8,
    credentials: String,
}

impl Preload {
    /// Paths in `work` are never logged, since the watch may have to put a file there first.
    pub fn new(work: &Path) -> Option<Self> {
        getrlimit(Resource::Fsize).current.is_none_or(|most| most >= SIZE as u64).then_some(())?;
        let file = File::from(memfd_create("warpcc-preload", MemfdFlags::CLOEXEC).ok()?);
        file.set_len(SIZE as u64).and_then(|()| file.write_all_at(LIBRARY, 0)).ok()?;
        let own = Path::new("/proc").join(fs::read_link("/proc/self").ok()?);
        let path = own.join(format!("fd/{}", file.as_raw_fd()));
        // As the loader will, which complains aloud if it cannot.
        let code = map(&File::open(&path).ok()?, libc::PROT_EXEC, libc::MAP_PRIVATE)?;
        // SAFETY: nothing refers to the mapping.
        unsafe { libc::munmap(code.cast(), SIZE) };
        let credentials = procfs::credentials("self")?;
        let memory = map(&file, libc::PROT_WRITE, libc::MAP_SHARED)?;
        let preload = Self { _file: file, path, memory, credentials };
        // SAFETY: zeroes are valid for it, and no other process has it yet.
        let shared = unsafe { &mut *memory.add(SHARED_OFFSET).cast::<Shared>() };
        let (filter, work) = (seccomp::filter()?, work.as_os_str().as_bytes());
        shared.filter[..filter.len()].copy_from_slice(&filter);
        shared.filter_length = filter.len() as u32;
        shared.work.get_mut(..=work.len())?[..work.len()].copy_from_slice(work);
        Some(preload)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: mapped while `self` lives. Other processes change only the atomics and the log.
        unsafe { &*self.memory.add(SHARED_OFFSET).cast() }
    }

    /// Adds variables to the stack that the kernel has made for a new program.
    pub fn inject(&self, tracee: Tracee, with_filter: bool) -> Option<()> {
        (procfs::credentials(tracee.0)? == self.credentials).then_some(())?;
        let mut registers = tracee.registers().filter(|registers| registers.is_native)?;
        let (mut words, variables_end) = initial_stack(tracee, registers.stack())?;
        let auxiliary = words[variables_end + 1..].as_chunks::<2>().0;
        let has = |key| auxiliary.iter().any(|entry| entry[0] == key && entry[1] != 0);
        (has(libc::AT_BASE) && !has(libc::AT_SECURE)).then_some(())?;

        // The loader takes the last of two, and the user's libraries stay in front.
        let variables = fs::read(format!("/proc/{}/environ", tracee.0)).ok()?;
        let theirs =
            |name: &[u8]| variables.rsplit(|&byte| byte == 0).find(|it| it.starts_with(name));
        let path = self.path.display();
        let libraries = theirs(b"LD_PRELOAD=").unwrap_or(b"LD_PRELOAD=");
        let mut added = vec![[libraries, format!(":{path}").as_bytes()].concat()];
        added.extend(
            (with_filter && theirs(b"GLIBC_TUNABLES=").is_none()).then(|| HUGE_HEAP.into()),
        );
        let way = match Watching::to_try() {
            Watching::Filtered if with_filter => 's',
            Watching::FilteredByPrctl if with_filter => 'p',
            _ => '-',
        };
        added.push(format!("WARPCC_PRELOAD={}{way}{path}", added.len() + 1).into());
        let text: Vec<u8> = added.iter().flat_map(|it| it.iter().chain(&[0])).copied().collect();
        let stack = (registers.stack() - (8 * added.len() + text.len()) as u64) & !15;
        let start = stack + 8 * (words.len() + added.len()) as u64;
        let place =
            |next: &mut u64, it: &Vec<u8>| Some(mem::replace(next, *next + it.len() as u64 + 1));
        words.splice(variables_end..variables_end, added.iter().scan(start, place));
        let words: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
        registers.set_stack(stack);
        tracee.write(stack, &[words, text].concat()).ok()?;
        tracee.set_registers(registers)
    }

    /// A logged path does not say which folder it starts from.
    pub fn stop_logging_paths(&self) {
        self.shared().paths_off.store(1, SeqCst);
    }

    /// Whether this many programs have told of every variable that they asked for.
    pub fn knows_variables_of(&self, programs: u32) -> bool {
        let shared = self.shared();
        shared.loaded.load(SeqCst) == programs && shared.lost_variable.load(SeqCst) == 0
    }

    /// Once the action `is_over`, the lock can only be that of a killed process.
    pub fn drain(&self, is_over: bool, observer: &mut dyn FnMut(Access)) {
        let shared = self.shared();
        if shared.used.load(SeqCst) == 0 || (shared.lock.swap(1, SeqCst) != 0 && !is_over) {
            return;
        }
        let used = (shared.used.swap(0, SeqCst) as usize).min(LOG_SIZE);
        // SAFETY: the range is inside the log, and nobody writes there while the lock is held.
        let log = unsafe { &*ptr::slice_from_raw_parts(shared.log.get().cast(), used) }.to_vec();
        shared.lock.store(0, SeqCst);
        let mut start = 0;
        for end in memchr::memchr_iter(0, &log) {
            match &log[start..end] {
                [b'p', path @ ..] => observer(Access::Missing(OsStr::from_bytes(path).as_ref())),
                [b'v', name @ ..] => observer(Access::Variable(OsStr::from_bytes(name))),
                _ => observer(Access::Hidden),
            }
            start = end + 1;
        }
    }
}

impl Drop for Preload {
    fn drop(&mut self) {
        // SAFETY: no reference to the mapping outlives `self`.
        unsafe { libc::munmap(self.memory.cast(), SIZE) };
    }
}

fn map(file: &File, access: i32, flags: i32) -> Option<*mut u8> {
    let access = access | libc::PROT_READ;
    // SAFETY: a new mapping, wherever the kernel has room.
    let memory = unsafe { libc::mmap(ptr::null_mut(), SIZE, access, flags, file.as_raw_fd(), 0) };
    (memory != libc::MAP_FAILED).then_some(memory.cast())
}

/// The argument count, the arguments, the variables and the auxiliary vector, and where the null
/// after the variables is.
fn initial_stack(tracee: Tracee, stack: u64) -> Option<(Vec<u64>, usize)> {
    let mut words = Vec::new();
    loop {
        let mut page = [0; 4096];
        let length = tracee.read(stack + 8 * words.len() as u64, &mut page).ok()?;
        let read = page[..length].as_chunks().0;
        read.first()?;
        words.extend(read.iter().copied().map(u64::from_ne_bytes));
        let null = |from: usize, step| {
            (from..words.len() - 1).step_by(step).find(|&index| words[index] == 0)
        };
        if let Some(variables_end) = null(words[0] as usize + 2, 1)
            && let Some(end) = null(variables_end + 1, 2)
        {
            words.truncate(end + 2);
            return Some((words, variables_end));
        }
    }
}
