//! A thread that is stopped under ptrace.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use libc::c_long;

const IS_X86: bool = cfg!(target_arch = "x86_64");
/// Places in `user_regs_struct`.
const WORDS: usize = if IS_X86 { 27 } else { 34 };
const NUMBER: usize = if IS_X86 { 15 } else { 8 };
const ARGS: [usize; 6] = if IS_X86 { [14, 13, 12, 7, 9, 8] } else { [0, 1, 2, 3, 4, 5] };
const STACK: usize = if IS_X86 { 19 } else { 31 };
const NT_PRSTATUS: usize = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub i32);

pub struct Registers {
    words: [u64; WORDS],
    /// False in a 32-bit program.
    pub is_native: bool,
}

impl Registers {
    pub fn number(&self) -> c_long {
        self.words[NUMBER] as c_long
    }

    pub fn args(&self) -> [u64; 6] {
        ARGS.map(|index| self.words[index])
    }

    /// A thread stops before and after each call. `rax` or `x7` says which it is.
    pub fn is_before_call(&self) -> bool {
        if IS_X86 { self.words[10] == -libc::ENOSYS as u64 } else { self.words[7] == 0 }
    }

    pub fn stack(&self) -> u64 {
        self.words[STACK]
    }

    pub fn set_stack(&mut self, stack: u64) {
        self.words[STACK] = stack;
    }
}

impl Tracee {
    /// For the requests that take a number. False if it is refused, or the thread has been killed.
    pub fn request(self, request: impl Into<i64>, data: i32) -> bool {
        // SAFETY: no memory of this process is named.
        unsafe {
            libc::syscall(libc::SYS_ptrace, request.into(), self.0, 0usize, data as usize) == 0
        }
    }

    pub fn event_message(self) -> u64 {
        let mut message = 0u64;
        // SAFETY: the kernel writes one word.
        unsafe {
            let request = i64::from(libc::PTRACE_GETEVENTMSG);
            libc::syscall(libc::SYS_ptrace, request, self.0, 0usize, &raw mut message)
        };
        message
    }

    pub fn registers(self) -> Option<Registers> {
        let mut words = [0; WORDS];
        let size = self.transfer(libc::PTRACE_GETREGSET.into(), &mut words)?;
        Some(Registers { words, is_native: size == size_of_val(&words) })
    }

    pub fn set_registers(self, mut registers: Registers) -> Option<()> {
        self.transfer(libc::PTRACE_SETREGSET.into(), &mut registers.words).map(drop)
    }

    fn transfer(self, request: i64, words: &mut [u64; WORDS]) -> Option<usize> {
        let mut place =
            libc::iovec { iov_len: size_of_val(words), iov_base: words.as_mut_ptr().cast() };
        // SAFETY: `place` describes `words`.
        let result = unsafe {
            libc::syscall(libc::SYS_ptrace, request, self.0, NT_PRSTATUS, &raw mut place)
        };
        (result == 0).then_some(place.iov_len)
    }

    /// Reads its memory, as far as that is mapped.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: `local` describes `buffer`, and the kernel checks `remote`.
        let length = unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) };
        usize::try_from(length).or_else(|_| match io::Error::last_os_error() {
            error if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH)) => Err(error),
            // Some containers refuse the quick way.
            _ => {
                let unmapped = |_| io::Error::from_raw_os_error(libc::EFAULT);
                let memory = File::open(self.entry("mem")).map_err(io::Error::other)?;
                memory.read_at(buffer, address).map_err(unmapped)
            }
        })
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        File::options().write(true).open(self.entry("mem"))?.write_all_at(bytes, address)
    }

    /// Makes a program that has just started end with status 0.
    pub fn end_well(self) -> Option<()> {
        /// `xor edi, edi; mov eax, 231; syscall`
        const EXIT: [u8; 9] = [0x31, 0xff, 0xb8, 231, 0, 0, 0, 0x0f, 0x05];
        let registers = self.registers().filter(|it| IS_X86 && it.is_native)?;
        self.write(registers.words[16], &EXIT).ok()
    }

    /// Where one of its links in /proc leads.
    pub fn link(self, name: &str) -> io::Result<PathBuf> {
        fs::read_link(self.entry(name))
    }

    fn entry(self, name: &str) -> String {
        format!("/proc/{}/{name}", self.0)
    }
}
