//! ptrace, and the few other calls that need `unsafe`.

use std::cell::Cell;
use std::{io, mem};

use crate::image::Extent;
use crate::task::{Refusal, Result};

/// A wait status, and the resources used.
pub type Ending = (i32, libc::rusage);

/// `user_regs_struct`
pub type Registers = [u64; 27];
pub const RAX: usize = 10;
pub const ORIG_RAX: usize = 15;
pub const RIP: usize = 16;
pub const ARGS: [usize; 6] = [14, 13, 12, 7, 9, 8];

const GENERAL: usize = 1;
const XSAVE: usize = 0x202;
const EVENT_STOP: i32 = 128;

#[derive(PartialEq, Eq)]
pub enum Event {
    /// Before a call that the filter holds.
    Call,
    Returned,
    Trap,
    /// Before an instruction that would touch memory that it may not.
    Fault,
    Exited,
}

pub enum Until {
    Event,
    /// Of the call that it is in.
    Return,
    NextInstruction,
}

pub struct Tracee {
    pub pid: i32,
    ending: Cell<Option<Ending>>,
}

fn check(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl Tracee {
    pub fn new(pid: i32) -> Self {
        Self { pid, ending: Cell::new(None) }
    }

    /// For requests that take no pointer into this process.
    fn request(&self, request: u32, address: usize, data: u64) -> io::Result<()> {
        // SAFETY: the kernel touches no memory of this process.
        check(unsafe { libc::ptrace(request as _, self.pid, address, data) }).map(drop)
    }

    fn register_set(&self, request: u32, set: usize, bytes: &mut [u8]) -> io::Result<usize> {
        let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: the kernel stays within `bytes`.
        check(unsafe { libc::ptrace(request as _, self.pid, set, &raw mut vector) })?;
        Ok(vector.iov_len)
    }

    pub fn take_over(&self) -> io::Result<()> {
        let options =
            libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
        self.request(libc::PTRACE_SETOPTIONS as _, 0, options as u64)
    }

    pub fn registers(&self) -> io::Result<Registers> {
        let mut words = [[0; 8]; 27];
        self.register_set(libc::PTRACE_GETREGSET as _, GENERAL, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    pub fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        let mut words = registers.map(u64::to_le_bytes);
        self.register_set(libc::PTRACE_SETREGSET as _, GENERAL, words.as_flattened_mut()).map(drop)
    }

    pub fn vector_registers(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; 64 << 10];
        let length = self.register_set(libc::PTRACE_GETREGSET as _, XSAVE, &mut bytes)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn set_vector_registers(&self, bytes: &[u8]) -> io::Result<()> {
        self.register_set(libc::PTRACE_SETREGSET as _, XSAVE, &mut bytes.to_vec()).map(drop)
    }

    /// Unlike [`write`](Self::write), it can change code.
    pub fn poke(&self, address: u64, word: [u8; 8]) -> io::Result<()> {
        self.request(libc::PTRACE_POKETEXT as _, address as usize, u64::from_le_bytes(word))
    }

    fn transfer(
        &self,
        call: i64,
        ours: *const u8,
        length: usize,
        theirs: &[Extent],
    ) -> io::Result<usize> {
        let vector = |base, iov_len| libc::iovec { iov_base: base as *mut _, iov_len };
        let theirs: Vec<_> = theirs
            .iter()
            .map(|&(start, length)| vector(start as *const u8, length as usize))
            .collect();
        let ours = vector(ours, length);
        // SAFETY: both callers pass a live slice, which is mutable if the call fills it.
        check(unsafe {
            libc::syscall(call, self.pid, &ours, 1usize, theirs.as_ptr(), theirs.len(), 0usize)
        })
    }

    /// Returns how much was read before the first page that is not mapped.
    pub fn read(&self, extents: &[Extent], bytes: &mut [u8]) -> io::Result<usize> {
        self.transfer(libc::SYS_process_vm_readv, bytes.as_mut_ptr(), bytes.len(), extents)
    }

    pub fn write(&self, extents: &[Extent], bytes: &[u8]) -> io::Result<()> {
        let done =
            self.transfer(libc::SYS_process_vm_writev, bytes.as_ptr(), bytes.len(), extents)?;
        if done == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    pub fn write_at(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(&[(address, bytes.len() as u64)], bytes)
    }

    /// Up to `length` bytes.
    pub fn read_at(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let done = self.read(&[(address, length as u64)], &mut bytes)?;
        bytes.truncate(done);
        Ok(bytes)
    }

    fn wait(&self) -> io::Result<i32> {
        // SAFETY: zeroes are a valid `rusage`, and both pointers are to live locals.
        let ending = unsafe {
            let (mut status, mut usage) = (0, mem::zeroed());
            while libc::wait4(self.pid, &mut status, libc::__WALL, &mut usage) < 0 {
                let error = io::Error::last_os_error();
                if error.kind() != io::ErrorKind::Interrupted {
                    return Err(error);
                }
            }
            (status, usage)
        };
        self.ending.set((!libc::WIFSTOPPED(ending.0)).then_some(ending));
        Ok(ending.0)
    }

    pub fn run(&self, until: Until) -> Result<Event> {
        let go = match until {
            Until::Event => libc::PTRACE_CONT,
            Until::Return => libc::PTRACE_SYSCALL,
            Until::NextInstruction => libc::PTRACE_SINGLESTEP,
        };
        let (mut request, mut signal) = (go, 0);
        loop {
            self.request(request as _, 0, signal as u64)?;
            let status = self.wait()?;
            if libc::WIFEXITED(status) {
                return Ok(Event::Exited);
            } else if libc::WIFSIGNALED(status) {
                return Refusal::passing(format!("it got signal {}", libc::WTERMSIG(status)));
            }
            (request, signal) = match (status >> 16, libc::WSTOPSIG(status)) {
                (libc::PTRACE_EVENT_SECCOMP, _) => return Ok(Event::Call),
                (0, libc::SIGTRAP) => return Ok(Event::Trap),
                (0, libc::SIGSEGV) => return Ok(Event::Fault),
                (0, signal) if signal == libc::SIGTRAP | 0x80 => return Ok(Event::Returned),
                (0, signal) => (go, signal),
                (EVENT_STOP, signal) if signal != libc::SIGTRAP => (libc::PTRACE_LISTEN, 0),
                _ => (go, 0),
            };
        }
    }

    /// Kills it if it is still running, and reaps it.
    pub fn end(self) -> Ending {
        if self.ending.get().is_none() {
            // SAFETY: it is unreaped, so the number is still its own.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
        }
        while self.ending.get().is_none() && self.wait().is_ok() {}
        // SAFETY: zeroes are a valid `rusage`.
        self.ending.get().unwrap_or((libc::SIGKILL, unsafe { mem::zeroed() }))
    }
}

pub fn can_restore_layout() -> bool {
    let mut size = 0u32;
    let question = libc::PR_SET_MM_MAP_SIZE as usize;
    // SAFETY: the kernel writes one `u32`.
    unsafe { libc::prctl(libc::PR_SET_MM, question, &raw mut size, 0usize, 0usize) == 0 }
}

/// The model, and the features by which a C library picks its routines.
#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe)]
pub fn cpu_features() -> Vec<u32> {
    // SAFETY: every x86-64 CPU has the instruction.
    let [basic, extended] = [1, 7].map(|leaf| unsafe { std::arch::x86_64::__cpuid_count(leaf, 0) });
    vec![basic.eax, basic.ecx, basic.edx, extended.ebx, extended.ecx, extended.edx]
}

#[cfg(not(target_arch = "x86_64"))]
pub fn cpu_features() -> Vec<u32> {
    Vec::new()
}
