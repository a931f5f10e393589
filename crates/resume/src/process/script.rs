//! Makes a stopped process run a list of system calls, all in one go.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use super::numbers as nr;
use super::sys::{ARGS, Event, ORIG_RAX, RAX, RIP, Registers, Tracee, Until};
use crate::task::{Refusal, Result};

/// Far from where the kernel puts anything. Data comes first, then code.
pub const SCRATCH: u64 = 0x1000_0000_0000;
const SCRATCH_SIZE: u64 = 4 << 20;

pub const TRAP: u8 = 0xcc;
/// `mov eax, 9; syscall; int3`
const MAP_AND_TRAP: [u8; 8] = [0xb8, nr::MMAP as u8, 0, 0, 0, 0x0f, 0x05, TRAP];
/// `movabs` to rax, rdi, rsi, rdx, r10, r8 and r9
const LOADS: [[u8; 2]; 7] = [
    [0x48, 0xb8],
    [0x48, 0xbf],
    [0x48, 0xbe],
    [0x48, 0xba],
    [0x49, 0xba],
    [0x49, 0xb8],
    [0x49, 0xb9],
];
const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// `cmp rax, -4095; jb +1; int3`
const TRAP_ON_ERROR: [u8; 9] = [0x48, 0x3d, 0x01, 0xf0, 0xff, 0xff, 0x72, 0x01, TRAP];

/// `sub rsp, 256`, which is past the red zone
const LOWER_STACK: [u8; 7] = [0x48, 0x81, 0xec, 0x00, 0x01, 0x00, 0x00];
const CALL_RAX: [u8; 2] = [0xff, 0xd0];

#[derive(Default)]
pub struct Script {
    data: Vec<u8>,
    code: Vec<u8>,
    /// Where each call's trap leaves the process, and its number.
    calls: Vec<(usize, u64)>,
}

impl Script {
    /// Gives a process that has just started the memory in which scripts run.
    pub fn make_room(tracee: &Tracee, start: &Registers) -> Result<()> {
        let code = tracee.read_at(start[RIP], 8)?.try_into().unwrap_or_default();
        tracee.poke(start[RIP], MAP_AND_TRAP)?;
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let args = [SCRATCH, SCRATCH_SIZE, protection as u64, flags as u64, u64::MAX, 0];
        let mut registers = *start;
        ARGS.into_iter().zip(args).for_each(|(register, arg)| registers[register] = arg);
        match run_to_trap(tracee, registers)?[RAX] {
            SCRATCH => Ok(tracee.poke(start[RIP], code)?),
            result => failed(nr::MMAP, result),
        }
    }

    /// Returns where the bytes will be.
    pub fn data(&mut self, bytes: &[u8]) -> u64 {
        let address = SCRATCH + self.data.len() as u64;
        self.data.extend(bytes);
        self.data.resize((self.data.len() + 1).next_multiple_of(8), 0);
        address
    }

    pub fn words(&mut self, words: &[u64]) -> u64 {
        self.data(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>())
    }

    /// A call whose failure does no harm.
    pub fn try_call(&mut self, number: u64, args: &[u64]) {
        let values = [number].into_iter().chain(args.iter().copied()).chain([0; 6]);
        for (load, value) in LOADS.iter().zip(values) {
            self.code.extend(load);
            self.code.extend(value.to_le_bytes());
        }
        self.code.extend(SYSCALL);
    }

    pub fn call(&mut self, number: u64, args: &[u64]) {
        self.try_call(number, args);
        self.code.extend(TRAP_ON_ERROR);
        self.calls.push((self.code.len(), number));
    }

    /// For a function that takes nothing, and makes no system call.
    pub fn call_function(&mut self, address: u64) {
        self.code.extend([&LOWER_STACK[..], &LOADS[0], &address.to_le_bytes(), &CALL_RAX].concat());
    }

    /// Descriptor 3 must be free, and is free again afterwards unless it is the one asked for.
    pub fn open(&mut self, path: &OsStr, flags: u64, descriptor: u64) {
        let path = self.data(path.as_bytes());
        self.call(nr::OPEN, &[path, flags]);
        if descriptor != 3 {
            self.call(nr::DUP3, &[3, descriptor, flags & libc::O_CLOEXEC as u64]);
            self.call(nr::CLOSE, &[3]);
        }
    }

    /// Leaves the registers as they were, and returns the last result. A call that the process was about
    /// to make is not made.
    pub fn run_aside(self, tracee: &Tracee) -> Result<u64> {
        let mut registers = tracee.registers()?;
        self.run(tracee)?;
        let result = tracee.registers()?[RAX];
        registers[ORIG_RAX] = u64::MAX;
        Ok(tracee.set_registers(&registers).map(|()| result)?)
    }

    /// Leaves the process stopped, with its registers changed.
    pub fn run(self, tracee: &Tracee) -> Result<()> {
        let start = SCRATCH + self.data.len() as u64;
        tracee.write_at(SCRATCH, &[&self.data[..], &self.code, &[TRAP]].concat())?;
        let mut registers = tracee.registers()?;
        registers[RIP] = start;
        let registers = run_to_trap(tracee, registers)?;
        let reached = registers[RIP].wrapping_sub(start) as usize;
        match self.calls.iter().find(|(trap, _)| *trap == reached) {
            Some((_, number)) => failed(*number, registers[RAX]),
            None if reached == self.code.len() + 1 => Ok(()),
            None => Refusal::passing("it was interrupted"),
        }
    }
}

/// `mov eax, NUMBER; syscall; ret`, to put in the place of a function.
pub fn system_call(number: u64) -> [u8; 8] {
    [0xb8, number as u8, (number >> 8) as u8, 0, 0, SYSCALL[0], SYSCALL[1], 0xc3]
}

fn run_to_trap(tracee: &Tracee, mut registers: Registers) -> Result<Registers> {
    registers[ORIG_RAX] = u64::MAX;
    tracee.set_registers(&registers)?;
    match tracee.run(Until::Event)? {
        Event::Trap => Ok(tracee.registers()?),
        _ => Refusal::passing("it was interrupted"),
    }
}

fn failed(number: u64, result: u64) -> Result<()> {
    let error = io::Error::from_raw_os_error(result.wrapping_neg() as i32);
    let reason = format!("system call {number} fails here: {error}");
    match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported => Refusal::lasting(reason),
        _ => Refusal::passing(reason),
    }
}
