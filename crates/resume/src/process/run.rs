//! A process that is started or restored, run from stop to stop, and saved.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Seek;

use super::follower::{Follower, SOURCE_DESCRIPTOR};
use super::maps::PAGE;
use super::save::Memory;
use super::script::Script;
use super::sys::{ARGS, Event, ORIG_RAX, RAX, RIP, Registers, Tracee};
use super::{calls, maps, numbers as nr, restore};
use crate::folder;
use crate::heads::Layout;
use crate::image::{Backing, Extent, Image, Name, OwnFile, Past};
use crate::names::{Names, Place};
use crate::source::LEAST_SPACES;
use crate::store::Draft;
use crate::task::{Access, Refusal, Result, Summary};

pub struct Process<'a> {
    tracee: &'a Tracee,
    follower: Follower<'a>,
    names: &'a Names,
    /// Known from its last stop until it runs again.
    stand_ins: Option<Vec<Place>>,
    summary: Summary,
}

impl<'a> Process<'a> {
    pub fn new(follower: Follower<'a>) -> Self {
        let (tracee, names) = (follower.tracee, &follower.setup.names);
        Self { tracee, follower, names, stand_ins: None, summary: Summary::default() }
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
        let mut paths = vec![self.follower.setup.task.program.clone().into()];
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
        for (_, descriptor) in &self.follower.unopened {
            let source = self.follower.folder.source();
            script.open(source.as_os_str(), libc::O_RDONLY as u64, *descriptor);
        }
        // The output has the first descriptor, and headers the next.
        calls::hold(
            &mut script,
            if self.follower.reads_whole() { 4..SOURCE_DESCRIPTOR } else { 0..0 },
            false,
        );
        script.run(self.tracee)?;
        (registers[RAX], registers[ORIG_RAX]) = (0, u64::MAX);
        Ok(self.tracee.set_registers(&registers)?)
    }

    pub fn restore(&mut self, image: &Image, file: &File, will_be_saved: bool) -> Result<()> {
        let (_, mut script) = self.take_over()?;
        let unknown = self.loaded()?.into_iter().find(|access| !image.past.facts.has(access));
        unknown.map_or(Ok(()), |access| access.stale())?;
        restore::map(&mut script, self.tracee, image)?;
        let mapped = script.run(self.tracee);
        // Now that the files are mapped, a change cannot slip between.
        let setup = self.follower.setup;
        image.past.check(setup.task, &setup.env, self.follower.observer)?;
        mapped?;
        restore::map_fills(self.tracee, image, self.follower.folder.path())?;
        self.follower.fills = image.pages.fills.iter().map(|(extent, _)| *extent).collect();
        restore::load(self.tracee, image, file)?;
        for OwnFile { name, contents } in &image.files {
            fs::write(self.follower.folder.path().join(name), contents)?;
        }
        let mut script = Script::default();
        restore::settle(&mut script, image);
        let free = if will_be_saved { 0..0 } else { 3..folder::DESCRIPTOR };
        calls::hold(&mut script, free, !will_be_saved);
        script.run(self.tracee)?;
        self.tracee.set_registers(&image.registers)?;
        self.tracee.set_vector_registers(&image.vector_registers)?;
        (self.follower.past, self.stand_ins) =
            (image.past.clone(), Some(image.pages.stand_ins.clone()));
        self.follower.unopened.clear();
        self.summary.image_size += file.metadata()?.len();
        Ok(())
    }

    pub fn past(&self) -> &Past {
        &self.follower.past
    }

    pub fn opened_inputs_at(&self) -> Option<usize> {
        self.follower.opened_inputs_at
    }

    /// Runs it until it asks for this byte of the source.
    pub fn run_to(&mut self, offset: usize) -> Result<()> {
        (self.follower.stop, self.stand_ins) = (Some(offset as u64), None);
        self.run_until(Event::Call)?;
        // It may have a `getenv` of its own.
        if self.past().facts.variables().next().is_none() {
            return Refusal::lasting("it was not seen to read its environment");
        }
        Ok(())
    }

    fn run_until(&mut self, expected: Event) -> Result<()> {
        let is_expected = self.follower.run()? == expected;
        if is_expected { Ok(()) } else { Refusal::passing("it does not stop where it should") }
    }

    pub fn run_to_end(&mut self) -> Result<Summary> {
        self.follower.stop = None;
        self.run_until(Event::Exited).map(|()| self.summary)
    }

    /// It is going to read all of a file at once, and knows it by a stand-in. The image does not
    /// depend on the file, but the result does.
    pub fn read_whole(&mut self, stand_in: &OsStr, path: &OsStr, size: usize) {
        let Follower { sizes, unopened, observer, .. } = &mut self.follower;
        unopened.push((stand_in.into(), SOURCE_DESCRIPTOR + sizes.len() as u64));
        sizes.push(size as u64);
        observer(&Access::Read(path.into()));
    }

    /// Has it read each head and then spaces, and runs it until it looks further than the first of those.
    pub fn run_through(&mut self, heads: impl Iterator<Item = (Vec<u8>, Layout)>) -> Result<()> {
        for (head, layout) in heads {
            self.give_head(head, layout)?;
        }
        self.run_until(Event::Fault)?;
        let mut rests = self.past().rests.iter();
        rests.try_for_each(|&rest| self.protect(rest, libc::PROT_READ | libc::PROT_WRITE))
    }

    fn give_head(&mut self, mut head: Vec<u8>, Layout { size, adds_line }: Layout) -> Result<()> {
        self.run_to(0)?;
        let call = self.follower.pending.take().unwrap_or_default();
        let [_, start, length, ..] = ARGS.map(|register| call[register]);
        if length != size as u64 {
            return Refusal::lasting("it does not read its source at once");
        }
        self.follower.answer(call, length)?;
        let from = (start + (head.len() + LEAST_SPACES) as u64).next_multiple_of(PAGE);
        let to = (start + length - if adds_line { LEAST_SPACES as u64 } else { 1 }) / PAGE * PAGE;
        if !adds_line && to != start + length - 1 {
            return Refusal::passing("its last page holds more than a line end");
        }
        head.resize((from - start) as usize, b' ');
        self.tracee.write_at(start, &head)?;
        let last_line = [&vec![b' '; (start + length - to - 1) as usize][..], b"\n"].concat();
        self.tracee.write_at(to, &last_line)?;
        self.follower.past.rests.push((from, to - from));
        self.protect((from, to - from), libc::PROT_NONE)
    }

    fn protect(&self, (start, length): Extent, protection: i32) -> Result<()> {
        let mut script = Script::default();
        script.call(nr::MPROTECT, &[start, length, protection as u64]);
        script.run_aside(self.tracee).map(drop)
    }

    pub fn give_rests(&self, rests: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        for (rest, &(start, length)) in rests.zip(&self.past().rests) {
            let Some(spaces) = (length as usize).checked_sub(rest.len()) else {
                return Refusal::passing("its source does not fit");
            };
            let mut text = vec![b' '; spaces];
            text.extend(rest);
            self.tracee.write_at(start, &text)?;
        }
        Ok(())
    }

    /// Does nothing if there is no room, or a file has changed meanwhile.
    pub fn save(&mut self, name: Name, draft: Draft) -> Result<()> {
        let store = self.follower.setup.store;
        let memory = Memory::of(self.tracee, &self.follower.fills)?;
        let mut file = store.reserve(&draft, memory.size() / 2).then_some(&draft.file);
        let mut pages = memory.read(self.tracee, self.names, &mut file)?;
        self.stand_ins = Some(pages.stand_ins.clone());
        let Some(mut file) = file else { return Ok(()) };
        if self.follower.hidden_cwd.is_none() {
            pages.stand_ins.clear();
        }
        // Files are mapped again by their real paths, wherever the links that it followed lead by then.
        self.note_loaded()?;
        if !self.past().facts.are_steady(self.follower.setup.task) {
            return Ok(());
        }
        let mut past = self.follower.past.clone();
        past.open_files = maps::open_files(self.tracee.pid, &past.open_files)?;
        let mut registers = self.tracee.registers()?;
        if self.follower.pending.is_some() {
            // Back over the `syscall` instruction.
            (registers[RAX], registers[RIP]) = (nr::READ, registers[RIP] - 2);
        }
        registers[ORIG_RAX] = u64::MAX;
        let image = Image {
            name,
            past,
            registers,
            vector_registers: self.tracee.vector_registers()?,
            layout: maps::layout(self.tracee.pid, &memory.regions)?,
            regions: memory.regions,
            pages,
            files: self.follower.folder.own_files()?,
        };
        if image.write(file).is_ok() && file.set_len(file.stream_position()?).is_ok() {
            self.summary.image_size += file.stream_position()?;
            self.summary.saved_images += usize::from(store.publish(draft, &name).is_ok());
        }
        Ok(())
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
