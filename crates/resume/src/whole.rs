//! gcc's preprocessor, which reads a whole file before it looks at any of it.
//!
//! It is given the file's head, and then memory that it may not touch. When it does, it has seen
//! the head and the headers that this includes. It is saved there, and gets the rest of the file.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::choice;
use crate::heads::{self, Part, Stop};
use crate::history::{History, Mark, mark};
use crate::image::{Image, Name, Past};
use crate::names::Names;
use crate::process::Process;
use crate::setup::{Setup, digest};
use crate::store::{Draft, Store};
use crate::task::{Access, Refusal, Result, Summary, Task};

/// Until the real size is known.
const IMAGE_SIZE: u64 = 32 << 20;

pub struct Whole {
    parts: Stop,
    name: Name,
    /// The later stops, each marked as following this one.
    later: Vec<Mark>,
    /// Each mark that could lead to an image being saved here.
    reasons: Vec<Mark>,
    resumed: Option<(Image, File)>,
    draft: Option<Draft>,
}

/// Of each of the files, with its spaces.
fn size(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.file.source.size()).max().unwrap_or_default()
}

impl Whole {
    pub fn choose<'a>(
        store: &'a Store,
        task: &'a Task,
        path: &Path,
        enters_headers: bool,
    ) -> Result<(Setup<'a>, Self)> {
        let stops = heads::stops(task, path, enters_headers)?;
        let stand_in = OsString::from_vec(stops[0][0].file.stand_in.clone());
        let mut setup = Setup::new(store, task, Names::new(false), stand_in)?;
        let name = |parts: &Stop| {
            let heads = parts.iter().map(|part| *blake3::hash(&part.head()).as_bytes());
            digest(&(setup.key, heads.collect::<Vec<_>>(), size(parts)))
        };
        let names: Vec<Name> = stops.iter().map(name).collect();
        setup.source = mark(&digest(&(&names, path.as_os_str())));
        let reading = store
            .history(&setup.key, |history| Self::at_best(stops, &names, history, &setup))??;
        Ok((setup, reading))
    }

    /// The last stop that has an image, or a later one that has been missed. Without an image, the
    /// last that an earlier source also had.
    fn at_best(
        mut stops: Vec<Stop>,
        names: &[Name],
        history: &mut History,
        setup: &Setup,
    ) -> Result<Self> {
        history.check_refusals(|mark| *mark == setup.source)?;
        let exists = setup.store.listing()?;
        let saved = names.iter().rposition(exists);
        let pair = |first: &Name, second: &Name| mark(&digest(&(first, second)));
        let following = |first: usize| -> Vec<Mark> {
            names[first + 1..].iter().map(|name| pair(&names[first], name)).collect()
        };
        let marks = saved.map_or_else(|| names.iter().map(mark).collect(), following);
        let shared = marks.iter().rposition(|mark| history.seen.contains(mark));
        // An image from within the source's own header lasts through edits to the rest of that.
        let within = |index: usize| {
            index - usize::from(index > 0 && stops[index - 1].len() > stops[index].len())
        };
        let index = match saved {
            Some(saved) => shared.map_or(saved, |later| saved + 1 + later),
            None => within(shared.unwrap_or(names.len() - 1)),
        };
        let (name, ours) = (names[index], mark(&names[index]));
        let resumed = setup.store.take(&name);
        let is_guess = saved.or(shared).is_none();
        if saved.is_none() {
            let new: Vec<_> = marks.into_iter().filter(|it| !history.seen.contains(it)).collect();
            history.seen.extend(new);
        }
        let mut draft = None;
        if resumed.is_some() {
            history.guesses.retain(|guess| *guess != ours);
        } else if is_guess && (history.guesses.contains(&ours) || !history.may_guess(setup.task)) {
            return Refusal::passing(choice::UNSHARED);
        } else {
            draft = Some(setup.store.draft(&name, IMAGE_SIZE)?);
            history.guesses.extend(is_guess.then_some(ours));
        }
        let reasons = names.iter().flat_map(|other| [mark(other), pair(other, &name)]).collect();
        let (parts, later) = (stops.swap_remove(index), following(index));
        Ok(Self { parts, name, later, reasons, resumed, draft })
    }

    /// What the process opens in each file's place. Every file is newer, so `#pragma GCC dependency`
    /// always has a message.
    pub fn write(&self, file: &File) -> io::Result<()> {
        file.set_len(size(&self.parts) as u64).and_then(|()| file.set_modified(UNIX_EPOCH))
    }

    /// Each file's stand-in and its real name, without the folder.
    pub fn names(&self) -> Vec<[Vec<u8>; 2]> {
        let name = |path: &Vec<u8>| path[heads::folder(path).len()..].to_vec();
        self.parts.iter().map(|Part { file, .. }| [&file.stand_in, &file.path].map(name)).collect()
    }

    pub fn image(&self) -> Option<&Image> {
        self.resumed.as_ref().map(|(image, _)| image)
    }

    pub fn drive(&mut self, mut process: Process, setup: &Setup) -> Result<Summary> {
        for Part { file, .. } in &self.parts {
            let path = OsStr::from_bytes(&file.path);
            process.read_whole(OsStr::from_bytes(&file.stand_in), path);
            if fs::read(setup.task.cwd.join(path))? != file.source.text {
                return Refusal::passing(format!("{} is changing", path.display()));
            }
        }
        let mut skipped = 0;
        if let Some((image, file)) = &self.resumed {
            let restored = process.restore(image, file, false);
            if matches!(restored, Err(Refusal::Stale(_))) {
                // Whoever edits a header may well do so again, so the next compile does not save here.
                setup.store.history(&setup.key, |history| {
                    history.seen.retain(|seen| !self.reasons.contains(seen));
                    history.guesses.push(mark(&self.name));
                })?;
            }
            restored?;
            skipped = image.files.iter().map(|file| file.contents.len()).sum();
        } else {
            self.save(&mut process)?;
        }
        let before = process.past().facts.files();
        let rests = self.parts.iter().map(|part| part.file.source.rest(part.offset));
        process.give_rests(rests)?;
        let summary = process.run_to_end()?;
        self.check(process.past())?;
        if skipped > 0 && choice::is_worth_more(before, process.past().facts.files()) {
            setup.store.history(&setup.key, |it| it.seen.extend(&self.later))?;
        }
        Ok(Summary { skipped, ..summary })
    }

    fn save(&mut self, process: &mut Process) -> Result<()> {
        process.start()?;
        match process.run_through(self.parts.iter().map(Part::head), size(&self.parts)) {
            // The include may be in a comment, or skipped.
            Err(Refusal::Passing(_)) if self.parts.len() > 1 => return Err(Refusal::UsedName),
            ran => ran?,
        }
        self.check(process.past())?;
        if process.past().printed.iter().any(|printed| !printed.is_empty()) {
            return Refusal::lasting("its headers have messages");
        }
        self.draft.take().map_or(Ok(()), |draft| process.save(self.name, draft))
    }

    /// These would show that a file is not the one that the process opened.
    fn check(&self, past: &Past) -> Result<()> {
        let is_read =
            |part: &Part| past.facts.has_file(blake3::hash(&part.file.source.text).as_bytes());
        if past.facts.has(&Access::Variable("TZ".into())) {
            return Refusal::lasting("it uses the date or time");
        }
        match self.parts.iter().position(is_read) {
            Some(0) => Refusal::passing("it includes its own source"),
            Some(_) => Err(Refusal::UsedName),
            None => Ok(()),
        }
    }
}
