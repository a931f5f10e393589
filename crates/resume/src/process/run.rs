//! A process that is started or restored, run from stop to stop, and saved.

use std::fs::{self, File};
use std::io::Seek;

use super::follower::Follower;
use super::save::Memory;
use super::script::Script;
use super::sys::{ORIG_RAX, RAX, RIP, Registers, Tracee};
use super::{calls, maps, numbers as nr, restore};
use crate::folder;
use crate::image::{Backing, Image, Name};
use crate::names::{Names, Place};
use crate::task::{Access, Refusal, Result};

pub struct Process<'a> {
    tracee: &'a Tracee,
    follower: Follower<'a>,
    names: &'a Names,
    /// Known from its last stop until it runs again.
    stand_ins: Option<Vec<Place>>,
}

impl<'a> Process<'a> {
    pub fn new(follower: Follower<'a>, names: &'a Names) -> Self {
        Self { tracee: follower.tracee, follower, names, stand_ins: None }
    }

    /// Returns its first registers, and a script that leaves it only its streams and its folder.
    fn take_over(&self) -> Result<(Registers, Script)> {
        self.tracee.take_over()?;
        let registers = self.tracee.registers()?;
        Script::make_room(self.tracee, &registers)?;
        let mut script = Script::default();
        script.call(nr::CLOSE_RANGE, &[3, u32::MAX.into()]);
        script.open(
            self.follower.folder.path().as_os_str(),
            libc::O_PATH as u64,
            folder::DESCRIPTOR,
        );
        Ok((registers, script))
    }

    /// The program by the name given, and each mapped file by its real path. At the start, those are
    /// what the kernel has read: the program and its loader.
    fn loaded(&self) -> Result<Vec<Access>> {
        let mut paths = vec![self.follower.task.program.clone().into()];
        for region in maps::regions(self.tracee.pid)? {
            if let Backing::File { path, .. } = region.backing {
                paths.push(path);
            }
        }
        Ok(paths.into_iter().map(Access::Read).collect())
    }

    fn note_loaded(&mut self) -> Result<()> {
        self.loaded()?.into_iter().try_for_each(|access| self.follower.note(access))
    }

    pub fn start(&mut self) -> Result<()> {
        let (mut registers, mut script) = self.take_over()?;
        self.note_loaded()?;
        calls::hold(&mut script);
        script.run(self.tracee)?;
        (registers[RAX], registers[ORIG_RAX]) = (0, u64::MAX);
        Ok(self.tracee.set_registers(&registers)?)
    }

    pub fn restore(&mut self, image: &Image, file: &File) -> Result<()> {
        let (_, mut script) = self.take_over()?;
        if !self.loaded()?.iter().all(|access| image.past.facts.accesses().any(|it| it == access)) {
            return Err(Refusal::Stale);
        }
        restore::map(&mut script, self.tracee, image)?;
        image.past.facts.accesses().for_each(&mut self.follower.observer);
        script.run(self.tracee)?;
        // Now that the files are mapped and the observer has seen them, a change cannot slip between.
        if !image.past.facts.hold(self.follower.task) {
            return Err(Refusal::Stale);
        }
        restore::map_fills(self.tracee, image, self.follower.folder.path())?;
        self.follower.fills = image.pages.fills.iter().map(|(extent, _)| *extent).collect();
        restore::load(self.tracee, image, file)?;
        for (name, contents) in &image.files {
            fs::write(self.follower.folder.path().join(name), contents)?;
        }
        let mut script = Script::default();
        restore::settle(&mut script, image);
        calls::hold(&mut script);
        script.run(self.tracee)?;

        // Back over the `syscall` instruction, so that it asks again.
        let mut registers = image.registers;
        (registers[RAX], registers[ORIG_RAX]) = (nr::READ, u64::MAX);
        registers[RIP] -= 2;
        self.tracee.set_registers(&registers)?;
        self.tracee.set_vector_registers(&image.vector_registers)?;
        self.tracee.trap_at(image.past.getenv)?;
        (self.follower.past, self.stand_ins) =
            (image.past.clone(), Some(image.pages.stand_ins.clone()));
        Ok(())
    }

    pub fn has_seen_inputs(&self) -> bool {
        self.follower.past.has_seen_inputs
    }

    pub fn opened_inputs_at(&self) -> Option<usize> {
        self.follower.opened_inputs_at
    }

    /// Runs it until it asks for this byte of the source.
    pub fn run_to(&mut self, offset: usize) -> Result<()> {
        (self.follower.stop, self.stand_ins) = (Some(offset as u64), None);
        self.follower.run()?;
        // An emulator may accept a breakpoint and ignore it.
        let is_variable = |access: &Access| matches!(access, Access::Variable(_));
        if !self.follower.past.facts.accesses().any(is_variable) {
            return Refusal::lasting("it was not seen to read its environment");
        }
        Ok(())
    }

    pub fn run_to_end(&mut self) -> Result<()> {
        self.follower.stop = None;
        self.follower.run()
    }

    /// False if there is no room. `reserve` is asked for the size.
    pub fn save(
        &mut self,
        name: Name,
        draft: &File,
        reserve: impl Fn(u64) -> bool,
    ) -> Result<bool> {
        let memory = Memory::of(self.tracee, &self.follower.fills)?;
        let mut file = reserve(memory.size() / 2).then_some(draft);
        let mut pages = memory.read(self.tracee, self.names, &mut file)?;
        self.stand_ins = Some(pages.stand_ins.clone());
        let Some(mut file) = file else { return Ok(false) };
        if self.follower.hidden_cwd.is_none() {
            pages.stand_ins.clear();
        }
        // Files are mapped again by their real paths, wherever the links that it followed lead by then.
        self.note_loaded()?;
        let mut past = self.follower.past.clone();
        for open in &mut past.open_files {
            let info = fs::read_to_string(format!(
                "/proc/{}/fdinfo/{}",
                self.tracee.pid, open.descriptor
            ))?;
            let position = info.split_whitespace().nth(1).and_then(|it| it.parse().ok());
            open.position =
                position.ok_or(std::io::Error::from(std::io::ErrorKind::InvalidData))?;
        }
        let image = Image {
            name,
            past,
            registers: self.tracee.registers()?,
            vector_registers: self.tracee.vector_registers()?,
            layout: maps::layout(self.tracee.pid, &memory.regions)?,
            regions: memory.regions,
            pages,
            files: self.follower.folder.own_files()?,
        };
        Ok(image.write(file).is_ok() && file.set_len(file.stream_position()?).is_ok())
    }

    /// Overwrites each stand-in with its real name.
    pub fn learn_names(&mut self) -> Result<()> {
        let places = match self.stand_ins.take() {
            Some(places) => places,
            None => {
                Memory::of(self.tracee, &[])?.read(self.tracee, self.names, &mut None)?.stand_ins
            }
        };
        let names = self.names.real();
        for (address, index) in places {
            self.tracee.write_at(address, &[names[index], &[0]].concat())?;
        }
        self.know_names();
        Ok(())
    }

    /// For an image that was saved with the real names.
    pub fn know_names(&mut self) {
        self.follower.hidden_cwd = None;
    }
}
