//! Follows a process from call to call, and keeps all that an image needs beside its memory.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::calls::{self, Call};
use super::sys::{ARGS, Event, ORIG_RAX, RAX, RIP, Registers, Tracee};
use super::{maps, numbers as nr};
use crate::folder::{Folder, Kind};
use crate::image::{Extent, OpenFile, Past, Setting, overlap};
use crate::names::has_stand_in;
use crate::task::{Access, Refusal, Result, Task};

/// Of `st_size` in `struct stat`, which `st_blksize` and `st_blocks` follow.
const SIZE_OFFSET: u64 = 48;
/// Each read stops the process, so it is told to make large ones.
const BLOCK_SIZE: u64 = 64 << 10;

pub struct Follower<'a> {
    pub tracee: &'a Tracee,
    pub folder: &'a Folder,
    pub task: &'a Task<'a>,
    pub observer: &'a mut dyn FnMut(&Access),
    /// What the process is told that its working folder is, until it learns the real names.
    pub hidden_cwd: Option<&'a [u8]>,
    pub past: Past,
    /// The first byte of the source that it must not be given.
    pub stop: Option<u64>,
    /// Set while it waits at the start of a call that has not been dealt with.
    pending: Option<Registers>,
    /// Memory that is mapped from a file, though the process takes it to be anonymous.
    pub fills: Vec<Extent>,
    /// How much of the source it had read when it first looked at another input.
    pub opened_inputs_at: Option<usize>,
}

impl<'a> Follower<'a> {
    pub fn new(
        tracee: &'a Tracee,
        folder: &'a Folder,
        task: &'a Task<'a>,
        hidden_cwd: &'a [u8],
        observer: &'a mut dyn FnMut(&Access),
    ) -> Self {
        Self {
            tracee,
            folder,
            task,
            observer,
            hidden_cwd: Some(hidden_cwd),
            past: Past::default(),
            stop: Some(0),
            pending: None,
            fills: Vec::new(),
            opened_inputs_at: None,
        }
    }

    /// Runs the process until it asks for byte `stop` of the source, or else to its end.
    pub fn run(&mut self) -> Result<()> {
        loop {
            let registers = match self.pending.take() {
                Some(registers) => registers,
                None => match self.tracee.run(false)? {
                    Event::Exited => return Ok(()),
                    Event::Call => self.tracee.registers()?,
                    Event::Trap | Event::Returned => {
                        let registers = self.tracee.registers()?;
                        if registers[RIP] != self.past.getenv {
                            return Refusal::lasting("it hits a breakpoint");
                        }
                        self.note(Access::Variable(self.string(registers[ARGS[0]])?))?;
                        continue;
                    }
                },
            };
            self.attend(registers)?;
            if self.pending.is_some() {
                return Ok(());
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
                return self.attend_to_file(call);
            }
            (&Call::Discard { extent, unmaps }, _) => return self.note_discard(extent, unmaps),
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
                (registers[ORIG_RAX], registers[RAX]) = (u64::MAX, cwd.len() as u64 + 1);
                self.tracee.set_registers(&registers)?;
            }
            Call::Setting(structure) => self.note_setting(number, args, structure)?,
            _ => {}
        }
        Ok(())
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
            self.past.getenv = maps::function(self.tracee.pid, "getenv")?;
            self.tracee.trap_at(self.past.getenv)?;
        }
        Ok(())
    }

    fn attend_to_file(&mut self, call: Call) -> Result<()> {
        const CHANGES: u64 = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64;
        match call {
            Call::Open { path, flags } => {
                let (path, kind) = self.reach(path, Access::Read, flags & CHANGES != 0)?;
                if self.stop.is_some()
                    && let descriptor = self.result()?
                    && descriptor as i64 >= 0
                {
                    let is_source = kind == Some(Kind::Source);
                    let file = OpenFile { descriptor, path, flags, position: 0, is_source };
                    self.past.open_files.push(file);
                }
            }
            Call::Ask { path, access, status } => {
                let (_, kind) = self.reach(path, access, false)?;
                status
                    .filter(|_| kind == Some(Kind::Source))
                    .map_or(Ok(()), |it| self.hide_size(it))?;
            }
            Call::Remove { path } => drop(self.reach(path, Access::Look, true)?),
            Call::Status { empty_path: Some(path), .. }
                if path != 0 && !self.string(path)?.is_empty() =>
            {
                return Refusal::lasting("it names a file from an open folder");
            }
            Call::Status { descriptor, status, .. } if self.source(descriptor).is_some() => {
                self.hide_size(status)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Deals with the path at this address, which the process is about to use.
    fn reach(
        &mut self,
        address: u64,
        access: fn(OsString) -> Access,
        changes: bool,
    ) -> Result<(OsString, Option<Kind>)> {
        let path = self.string(address)?;
        let kind = self.folder.kind(&path);
        match kind {
            Some(Kind::Own) => {}
            None if has_stand_in(path.as_bytes()) => return Err(Refusal::UsedName),
            _ if changes => return Refusal::lasting(format!("it writes {}", path.display())),
            None => self.note(access(path.clone()))?,
            Some(Kind::Input) if !std::mem::replace(&mut self.past.has_seen_inputs, true) => {
                let sources = self.past.open_files.iter().filter(|file| file.is_source);
                self.opened_inputs_at = sources.map(|file| file.position as usize).max();
            }
            Some(Kind::Input | Kind::Source) => {}
        }
        Ok((path, kind))
    }

    /// The source's size would tell of what lies beyond the stop. A program that went by it would
    /// find nothing to read, never reach the stop, and so not be used.
    fn hide_size(&self, status: u64) -> Result<()> {
        if self.stop.is_some() && self.result()? == 0 {
            let sizes = [0, BLOCK_SIZE, 0].map(u64::to_le_bytes);
            self.tracee.write_at(status + SIZE_OFFSET, sizes.as_flattened())?;
        }
        Ok(())
    }

    pub fn note(&mut self, access: Access) -> Result<()> {
        (self.observer)(&access);
        if self.stop.is_some() { self.past.facts.note(&access, self.task) } else { Ok(()) }
    }

    fn source(&mut self, descriptor: u64) -> Option<&mut OpenFile> {
        let mut files = self.past.open_files.iter_mut();
        files.find(|file| file.is_source && file.descriptor as u32 == descriptor as u32)
    }

    /// Lets the call that it is in take effect.
    fn result(&self) -> Result<u64> {
        match self.tracee.run(true)? {
            Event::Returned => Ok(self.tracee.registers()?[RAX]),
            _ => Refusal::passing("it was interrupted"),
        }
    }

    fn string(&self, address: u64) -> Result<OsString> {
        let mut bytes = self.tracee.read_at(address, libc::PATH_MAX as usize)?;
        bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
        Ok(OsString::from_vec(bytes))
    }
}
