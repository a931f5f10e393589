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
    /// What is no longer seen if its image is stale. Whoever edits a header may well do so again, so
    /// the next compile saves only within one of the source's own.
    forgotten: Vec<Mark>,
    resumed: Option<(Image, File)>,
    draft: Option<Draft>,
}

fn name(parts: &[Part], setup: &Setup) -> Name {
    let heads = parts.iter().map(|part| *blake3::hash(&part.head()).as_bytes());
    digest(&(setup.key, heads.collect::<Vec<_>>(), parts[0].layout.size))
}

/// What is remembered of a header that cannot be parted.
fn header_mark(parts: &[Part]) -> Option<Mark> {
    Some(mark(&digest(&parts.get(1)?.file.path)))
}

impl Whole {
    pub fn choose<'a>(store: &'a Store, task: &'a Task, path: &Path) -> Result<(Setup<'a>, Self)> {
        let stops = heads::stops(task, path)?;
        let stand_in = OsString::from_vec(stops[0][0].file.stand_in.clone());
        let mut setup = Setup::new(store, task, Names::new(false), stand_in)?;
        let last = &stops[stops.len() - 1];
        setup.source = mark(&digest(&(name(last, &setup), path.as_os_str())));
        let reading =
            store.history(&setup.key, |history| Self::among(stops, history, &setup))??;
        Ok((setup, reading))
    }

    fn among(mut stops: Vec<Stop>, history: &mut History, setup: &Setup) -> Result<Self> {
        history.check_refusals(|mark| *mark == setup.source)?;
        let is_refused = |header: Mark| history.check_refusals(|mark| *mark == header).is_err();
        stops.retain(|parts| !header_mark(parts).is_some_and(is_refused));
        let names: Vec<Name> = stops.iter().map(|parts| name(parts, setup)).collect();
        let saved = names.iter().rposition(setup.store.listing()?);
        let pair = |first: &Name, second: &Name| mark(&digest(&(first, second)));
        let following = |first: usize| -> Vec<Mark> {
            names[first + 1..].iter().map(|name| pair(&names[first], name)).collect()
        };

        let shared = match saved {
            None => history.note_seen(&names.iter().map(mark).collect::<Vec<_>>()),
            // A stop beyond an image counts as seen only once that image has left much to do.
            Some(saved) => {
                let later = following(saved).iter().rposition(|mark| history.seen.contains(mark));
                later.map(|later| saved + 1 + later)
            }
        };
        // One within the source's own header lasts through edits to the rest of that.
        let is_within = stops.iter().nth_back(1).is_some_and(|parts| parts.len() > 1);
        let guess = Some(stops.len() - 1 - usize::from(is_within)).filter(|&index| {
            saved.or(shared).is_none()
                && !history.guesses.contains(&mark(&names[index]))
                && history.may_guess(setup.task)
        });

        let draft = |index: usize| Ok((index, setup.store.draft(&names[index], IMAGE_SIZE)?));
        let draft = shared.or(guess).map_or(Refusal::passing(choice::UNSHARED), draft);
        let (index, resumed, draft) = match (draft, saved) {
            (Ok((index, draft)), _) => {
                history.guesses.extend(guess.map(|_| mark(&names[index])));
                (index, None, Some(draft))
            }
            (Err(_), Some(index)) => {
                history.guesses.retain(|guess| *guess != mark(&names[index]));
                (index, Some(setup.store.take(&names[index]).ok_or(Refusal::Damaged)?), None)
            }
            (Err(why), None) => return Err(why),
        };
        let (name, later) = (names[index], following(index));
        let outer = names.iter().zip(&stops).filter(|(it, parts)| parts.len() == 1 || **it == name);
        let pairs = names.iter().map(|other| pair(other, &name));
        let forgotten = outer.map(|(name, _)| mark(name)).chain(pairs).collect();
        Ok(Self { parts: stops.swap_remove(index), name, later, forgotten, resumed, draft })
    }

    /// What the process opens in each file's place. Every file is newer, so `#pragma GCC dependency`
    /// always has a message.
    pub fn write(&self, file: &File) -> io::Result<()> {
        file.set_modified(UNIX_EPOCH)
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
        for Part { file, layout, .. } in &self.parts {
            let path = OsStr::from_bytes(&file.path);
            process.read_whole(OsStr::from_bytes(&file.stand_in), path, layout.size);
            if fs::read(setup.task.cwd.join(path))? != file.source.text {
                return Refusal::passing(format!("{} is changing", path.display()));
            }
        }
        let mut skipped = 0;
        if let Some((image, file)) = &self.resumed {
            let restored = process.restore(image, file, false);
            if matches!(restored, Err(Refusal::Stale(_))) {
                setup.store.history(&setup.key, |history| {
                    history.seen.retain(|seen| !self.forgotten.contains(seen));
                    history.guesses.push(mark(&self.name));
                })?;
            }
            restored?;
            skipped = image.files.iter().map(|file| file.contents.len()).sum();
        } else {
            self.save(&mut process, setup)?;
        }
        let before = process.past().facts.opened().count();
        process.give_rests(self.parts.iter().map(Part::rest))?;
        let summary = process.run_to_end()?;
        self.check(process.past(), setup)?;
        if skipped > 0 && choice::is_worth_more(before, process.past().facts.opened().count()) {
            setup.store.history(&setup.key, |it| it.note_seen(&self.later))?;
        }
        Ok(Summary { skipped, ..summary })
    }

    fn save(&mut self, process: &mut Process, setup: &Setup) -> Result<()> {
        process.start()?;
        match process.run_through(self.parts.iter().map(|part| (part.head(), part.layout))) {
            Err(Refusal::Passing(_)) if self.parts.len() > 1 => {
                return self.leave_header_whole("is not read as expected", setup);
            }
            ran => ran?,
        }
        self.check(process.past(), setup)?;
        if process.past().printed.iter().any(|printed| !printed.is_empty()) {
            return Refusal::lasting("its headers have messages");
        }
        self.draft.take().map_or(Ok(()), |draft| process.save(self.name, draft))
    }

    /// These would show that a file is not the one that the process opened.
    fn check(&self, past: &Past, setup: &Setup) -> Result<()> {
        let is_read =
            |part: &Part| past.facts.has_file(blake3::hash(&part.file.source.text).as_bytes());
        // gcc's warning shows a line marker that leads back to a name that it does not know.
        let is_quiet = setup.task.has_word("-w");
        let quotes_one = |path: &OsStr| {
            let text = fs::read(setup.task.cwd.join(path)).unwrap_or_default();
            self.parts.iter().any(|part| heads::quotes(&text, &part.file.path))
        };
        match self.parts.iter().position(is_read) {
            _ if past.facts.has(&Access::Variable("TZ".into())) => {
                Refusal::lasting("it uses the date or time")
            }
            Some(0) => Refusal::passing("it includes its own source"),
            Some(_) => self.leave_header_whole("is included again", setup),
            None if is_quiet && past.facts.opened().any(quotes_one) => Err(Refusal::UsedName),
            None => Ok(()),
        }
    }

    fn leave_header_whole(&self, why: &str, setup: &Setup) -> Result<()> {
        let path = OsStr::from_bytes(&self.parts[1].file.path);
        let refusal = Refusal::Passing(format!("{} {why}", path.display()));
        let remembered = header_mark(&self.parts).map(|header| (header, refusal.clone()));
        setup.store.history(&setup.key, |it| it.refusals.extend(remembered))?;
        Err(refusal)
    }
}
