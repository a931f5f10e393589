//! Follows a process from call to call, and keeps all that an image needs beside its memory.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::calls::{self, Call};
use super::script::{self, Script};
use super::sys::{ARGS, Event, ORIG_RAX, RAX, RIP, Registers, Tracee, Until};
use super::{maps, numbers as nr};
use crate::facts::is_missing;
use crate::folder::{Folder, Kind};
use crate::image::{Extent, OpenFile, Past, Setting, overlap};
use crate::names::has_stand_in;
use crate::setup::Setup;
use crate::task::{Access, Refusal, Result};

/// Of `st_size` in `struct stat`, which `st_blksize` and `st_blocks` follow.
const SIZE_OFFSET: u64 = 48;
/// Each read stops the process, so it is told to make large ones.
const BLOCK_SIZE: u64 = 64 << 10;

/// The files that are read whole are open from the start, as this and the next.
pub const SOURCE_DESCRIPTOR: u64 = 61;

pub struct Follower<'a> {
    pub tracee: &'a Tracee,
    pub folder: &'a Folder,
    pub setup: &'a Setup<'a>,
    pub observer: &'a mut dyn FnMut(&Access),
    /// What the process is told that its working folder is, until it learns the real names.
    pub hidden_cwd: Option<&'a [u8]>,
    pub past: Past,
    /// The first byte of the source that it must not be given.
    pub stop: Option<u64>,
    /// Set while it waits at the start of a call that has not been dealt with.
    pub pending: Option<Registers>,
    /// Memory that is mapped from a file, though the process takes it to be anonymous.
    pub fills: Vec<Extent>,
    /// How much of the source it had read when it first looked at another input.
    pub opened_inputs_at: Option<usize>,
    /// What it is told of each file that it reads whole.
    pub sizes: Vec<u64>,
    /// The path by which it knows each file that it reads whole, and its descriptor, until it has
    /// opened that.
    pub unopened: Vec<(OsString, u64)>,
}

impl<'a> Follower<'a> {
    pub fn new(
        tracee: &'a Tracee,
        folder: &'a Folder,
        setup: &'a Setup<'a>,
        observer: &'a mut dyn FnMut(&Access),
    ) -> Self {
        Self {
            tracee,
            folder,
            setup,
            observer,
            hidden_cwd: Some(&setup.cwd),
            past: Past { env: setup.env.clone(), ..Past::default() },
            stop: Some(0),
            pending: None,
            fills: Vec::new(),
            opened_inputs_at: None,
            sizes: Vec::new(),
            unopened: Vec::new(),
        }
    }

    pub fn reads_whole(&self) -> bool {
        !self.sizes.is_empty()
    }

    /// Runs the process until it asks for byte `stop` of the source, or else to a fault or its end.
    pub fn run(&mut self) -> Result<Event> {
        loop {
            let registers = match self.pending.take() {
                Some(registers) => registers,
                None => match self.tracee.run(Until::Event)? {
                    event @ (Event::Exited | Event::Fault) => return Ok(event),
                    Event::Call => self.tracee.registers()?,
                    Event::Trap | Event::Returned => {
                        self.note_variable()?;
                        continue;
                    }
                },
            };
            self.attend(registers)?;
            if self.pending.is_some() {
                return Ok(Event::Call);
            }
        }
    }

    fn attend(&mut self, mut registers: Registers) -> Result<()> {
        let (number, args) = (registers[ORIG_RAX], ARGS.map(|register| registers[register]));
        let Some(call) = calls::identify(number, args) else {
            return Refusal::lasting(format!("it makes system call {number}"));
        };
        let stop = match (&call, self.stop) {
            (
                Call::Open { .. } | Call::Ask { .. } | Call::Remove { .. } | Call::Status { .. },
                _,
            ) => {
                return self.attend_to_file(call, registers);
            }
            (&Call::Discard { extent, unmaps }, _) => return self.note_discard(extent, unmaps),
            (&Call::Allocate { length }, _) => return self.ask_for_huge_pages(length),
            (Call::RealPath, _) => return self.resolve(registers),
            (_, None) => return Ok(()),
            (_, Some(stop)) => stop,
        };
        match call {
            Call::Late if number == nr::EXIT_GROUP => {
                return Refusal::passing("it ends within the headers");
            }
            Call::Late => return Refusal::lasting(format!("it makes system call {number} early")),
            Call::Read if args[0] as u32 == 0 => {
                return Refusal::lasting("it reads its standard input");
            }
            Call::Read => match self.source(args[0]) {
                Some(source) if source.position >= stop => self.pending = Some(registers),
                Some(source) => {
                    let length = args[2].min(stop - source.position);
                    source.position += length;
                    if length < args[2] {
                        // A program may rely on finding the register as it left it.
                        registers[ARGS[2]] = length;
                        self.tracee.set_registers(&registers)?;
                        registers[RAX] = self.result()?;
                        registers[ARGS[2]] = args[2];
                        self.tracee.set_registers(&registers)?;
                    }
                }
                None => {}
            },
            Call::Seek => match (self.source(args[0]), args[2] as i32) {
                (Some(source), libc::SEEK_SET) => source.position = args[1],
                (Some(source), libc::SEEK_CUR) => {
                    source.position = source.position.wrapping_add(args[1]);
                }
                (Some(_), _) => return Refusal::lasting("it looks for the end of its input"),
                (None, _) => {}
            },
            Call::Reach { descriptor } if self.source(descriptor).is_some() => {
                return Refusal::lasting("it does not read its input in order");
            }
            Call::Print if matches!(args[0] as u32, 1 | 2) => {
                let length = usize::try_from(self.result()? as i64).unwrap_or(0);
                let text = self.tracee.read_at(args[1], length)?;
                self.past.printed[args[0] as u32 as usize - 1].extend(text);
            }
            Call::Close if args[0] as u32 <= 2 => return Refusal::lasting("it closes a stream"),
            Call::Close => {
                self.past.open_files.retain(|file| file.descriptor as u32 != args[0] as u32)
            }
            Call::WorkingFolder => {
                let Some(cwd) = self.hidden_cwd else { return Ok(()) };
                if args[1] <= cwd.len() as u64 {
                    return Err(Refusal::UsedName);
                }
                self.tracee.write_at(args[0], &[cwd, &[0]].concat())?;
                self.answer(registers, cwd.len() as u64 + 1)?;
            }
            Call::Setting(structure) => self.note_setting(number, args, structure)?,
            _ => {}
        }
        Ok(())
    }

    /// A debug register would leave the code as it is, but makes every stop slow in a virtual machine.
    fn trap_at_getenv(&self) -> Result<()> {
        let (address, mut code) = self.past.getenv;
        code[0] = script::TRAP;
        Ok(self.tracee.poke(address, code)?)
    }

    fn note_variable(&mut self) -> Result<()> {
        let (mut registers, (address, code)) = (self.tracee.registers()?, self.past.getenv);
        registers[RIP] -= 1;
        if registers[RIP] != address {
            return Refusal::lasting("it hits a breakpoint");
        }
        let name = self.string(registers[ARGS[0]])?;
        self.past.check_variable(&name, self.setup.task, &self.setup.env)?;
        self.tracee.set_registers(&registers).and_then(|()| self.tracee.poke(address, code))?;
        if self.tracee.run(Until::NextInstruction)? != Event::Trap {
            return Refusal::passing("it was interrupted");
        }
        self.trap_at_getenv().and_then(|()| self.note(Access::Variable(name)))
    }

    /// Makes the call that it is about to make do nothing but return this.
    pub fn answer(&self, mut registers: Registers, result: u64) -> Result<()> {
        (registers[ORIG_RAX], registers[RAX]) = (u64::MAX, result);
        Ok(self.tracee.set_registers(&registers)?)
    }

    fn ask_for_huge_pages(&self, length: u64) -> Result<()> {
        let mut script = Script::default();
        script.try_call(nr::MADVISE, &[self.result()?, length, libc::MADV_HUGEPAGE as u64]);
        script.run_aside(self.tracee).map(drop)
    }

    /// Stands in for `realpath`, which would stop once for each folder on the way to each header.
    fn resolve(&mut self, registers: Registers) -> Result<()> {
        let (path, buffer) = (self.string(registers[ARGS[0]])?, registers[ARGS[1]]);
        if buffer == 0 || path.is_empty() || has_stand_in(path.as_bytes()) {
            return Refusal::lasting("it resolves a path in an unknown way");
        }
        let is_there = self.note_path(&path, Access::Resolve)?;
        let real = self.past.facts.real_path(&path).filter(|_| is_there);
        match real.unwrap_or(Err(libc::ENOENT)) {
            Ok(real) if real.len() >= libc::PATH_MAX as usize => {
                Refusal::lasting("a path is too long")
            }
            Ok(real) => {
                self.tracee.write_at(buffer, &[real.as_bytes(), &[0]].concat())?;
                self.answer(registers, buffer)
            }
            Err(error) => {
                let errno = self.errno()?;
                self.tracee.write_at(errno, &error.to_le_bytes())?;
                self.answer(registers, 0)
            }
        }
    }

    fn errno(&mut self) -> Result<u64> {
        if let Some(address) = self.past.errno {
            return Ok(address);
        }
        let mut script = Script::default();
        script.call_function(maps::function(self.tracee.pid, "__errno_location")?[0]);
        Ok(*self.past.errno.insert(script.run_aside(self.tracee)?))
    }

    /// A fill that was emptied would show its byte again, and not zeroes.
    fn note_discard(&mut self, extent: Extent, unmaps: bool) -> Result<()> {
        let is_within =
            |fill: &Extent| fill.0 >= extent.0 && fill.0 + fill.1 - extent.0 <= extent.1;
        self.fills.retain(|fill| !(unmaps && is_within(fill)));
        if self.fills.iter().any(|&fill| overlap(fill, extent)) {
            return Refusal::lasting("it gives back memory that its image only describes");
        }
        Ok(())
    }

    fn note_setting(
        &mut self,
        number: u64,
        mut args: [u64; 6],
        structure: Option<(usize, usize)>,
    ) -> Result<()> {
        let structure = match structure {
            Some((index, _)) if args[index] == 0 => return Ok(()),
            Some((index, size)) => {
                args[index + 1] = 0;
                Some((index, self.tracee.read_at(args[index], size)?))
            }
            None => None,
        };
        if self.result()? as i64 >= 0 {
            self.past.settings.push(Setting { number, args, structure });
        }
        // By now the libraries are loaded, and none of their code has run.
        if number == nr::SET_TID_ADDRESS {
            self.past.thread_id = args[0];
            let getenv = maps::function(self.tracee.pid, "getenv")?[0];
            self.past.getenv =
                (getenv, self.tracee.read_at(getenv, 8)?.try_into().unwrap_or_default());
            self.trap_at_getenv()?;
            if self.reads_whole() {
                for address in maps::function(self.tracee.pid, "realpath")? {
                    self.tracee.poke(address, script::system_call(nr::REALPATH))?;
                }
            }
        }
        Ok(())
    }

    fn attend_to_file(&mut self, call: Call, registers: Registers) -> Result<()> {
        const CHANGES: u64 = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64;
        match call {
            Call::Open { path, flags } => {
                let path = self.string(path)?;
                let hidden = self.unopened.extract_if(.., |(it, _)| *it == path).next();
                let (descriptor, is_source) = if let Some((_, descriptor)) = hidden {
                    self.answer(registers, descriptor)?;
                    (descriptor, true)
                } else if !self.reach(&path, Access::Read, flags & CHANGES != 0)? {
                    return self.answer(registers, -libc::ENOENT as u64);
                } else if self.stop.is_some() && (!self.reads_whole() || flags & CHANGES != 0) {
                    (self.result()?, self.folder.kind(&path) == Some(Kind::Source))
                } else {
                    return Ok(());
                };
                let file = OpenFile { descriptor, path, flags, position: 0, is_source };
                self.past.open_files.extend((descriptor as i64 >= 0).then_some(file));
            }
            Call::Ask { path, access, status } => {
                let path = self.string(path)?;
                if !self.reach(&path, access, false)? {
                    return self.answer(registers, -libc::ENOENT as u64);
                }
                let is_source = self.folder.kind(&path) == Some(Kind::Source);
                status.filter(|_| is_source).map_or(Ok(()), |it| self.tell_size(it, 0))?;
            }
            Call::Remove { path } => drop(self.reach(&self.string(path)?, Access::Look, true)?),
            Call::Status { empty_path: Some(path), .. }
                if path != 0 && !self.string(path)?.is_empty() =>
            {
                return Refusal::lasting("it names a file from an open folder");
            }
            Call::Status { descriptor, status, .. } if self.source(descriptor).is_some() => {
                let whole =
                    self.sizes.get(descriptor.wrapping_sub(SOURCE_DESCRIPTOR) as u32 as usize);
                self.tell_size(status, whole.copied().unwrap_or(0))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Deals with a path that the process is about to use. False if it leads nowhere.
    fn reach(
        &mut self,
        path: &OsStr,
        access: fn(OsString) -> Access,
        changes: bool,
    ) -> Result<bool> {
        match self.folder.kind(path) {
            Some(Kind::Own) => {}
            None if has_stand_in(path.as_bytes()) => return Err(Refusal::UsedName),
            _ if changes => return Refusal::lasting(format!("it writes {}", path.display())),
            None => return self.note_path(path, access),
            Some(Kind::Input) if !std::mem::replace(&mut self.past.has_seen_inputs, true) => {
                let sources = self.past.open_files.iter().filter(|file| file.is_source);
                self.opened_inputs_at = sources.map(|file| file.position as usize).max();
            }
            Some(Kind::Input | Kind::Source) => {}
        }
        Ok(true)
    }

    /// The source's real size would tell of what lies beyond the stop. A program that went by zero would
    /// find nothing to read, never reach the stop, and so not be used.
    fn tell_size(&self, status: u64, size: u64) -> Result<()> {
        if self.stop.is_some() && self.result()? == 0 {
            let sizes = [size, BLOCK_SIZE, 0].map(u64::to_le_bytes);
            self.tracee.write_at(status + SIZE_OFFSET, sizes.as_flattened())?;
        }
        Ok(())
    }

    /// False if it leads nowhere.
    fn note_path(&mut self, path: &OsStr, access: fn(OsString) -> Access) -> Result<bool> {
        let missing = Access::Missing(path.into());
        let is_there = !self.past.facts.has(&missing) && !is_missing(path, self.setup.task);
        self.note(if is_there { access(path.into()) } else { missing }).map(|()| is_there)
    }

    pub fn note(&mut self, access: Access) -> Result<()> {
        if self.past.facts.has(&access) {
            return Ok(());
        }
        (self.observer)(&access);
        let is_kept = self.stop.is_some() || self.reads_whole();
        if is_kept { self.past.facts.note(access, self.setup.task) } else { Ok(()) }
    }

    fn source(&mut self, descriptor: u64) -> Option<&mut OpenFile> {
        let mut files = self.past.open_files.iter_mut();
        files.find(|file| file.is_source && file.descriptor as u32 == descriptor as u32)
    }

    /// Lets the call that it is in take effect.
    pub fn result(&self) -> Result<u64> {
        match self.tracee.run(Until::Return)? {
            Event::Returned => Ok(self.tracee.registers()?[RAX]),
            _ => Refusal::passing("it was interrupted"),
        }
    }

    fn string(&self, address: u64) -> Result<OsString> {
        // Most are short, and a short read is quicker.
        let mut bytes = self.tracee.read_at(address, 256)?;
        if !bytes.contains(&0) {
            bytes = self.tracee.read_at(address, libc::PATH_MAX as usize)?;
        }
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        Ok(OsString::from_vec(bytes))
    }
}
