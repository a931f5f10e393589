//! One run, from choosing its images to delivering its outputs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use crate::choice::{self, MOST_GUESSES, Situation};
use crate::folder::{self, Folder};
use crate::history::{History, Mark, mark};
use crate::image::{Image, Name};
use crate::machine;
use crate::names::Names;
use crate::process::{Ending, Follower, Process, Tracee};
use crate::store::{Draft, Store};
use crate::task::{Access, Arg, Refusal, Result, Task};
use crate::text::Text;

/// Changes with the meaning of anything that is stored.
const FORMAT: u32 = 1;

/// A guess at the bytes of image for each byte of text, until the size is known.
const GROWTH: u64 = 20;

/// [`prepare`](Self::prepare) it, start its program under ptrace with pipes for output,
/// [`follow`](Self::follow) that, and [`finish`](Self::finish). After a refusal at any point no output
/// has been written, and the task is to be run in the ordinary way.
pub struct Attempt<'a> {
    store: &'a Store,
    task: &'a Task<'a>,
    setup: Setup,
    folder: Folder,
    choice: Choice,
    /// The stop at which the process learns the real names.
    named_at: usize,
    outcome: Result<Summary>,
    /// What the process printed before it was saved.
    printed: [Vec<u8>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Bytes of the input that were not read again.
    pub skipped: usize,
    pub saved_images: usize,
    /// Of those that were read or written, which pass through the page cache.
    pub image_size: u64,
}

/// The task as the process sees it.
struct Setup {
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    cwd: Vec<u8>,
    names: Names,
    text: Text,
    /// Of all but the text, the inputs and the real names.
    key: Name,
    /// Tells this source from others with the same key.
    source: Mark,
    /// For each stop, the name of its image before and after the other inputs have been seen.
    images: Vec<[Name; 2]>,
}

#[derive(Default)]
struct Choice {
    resumed: Option<(usize, Image, File)>,
    drafts: Vec<(usize, Draft)>,
}

fn digest(value: &impl serde::Serialize) -> Name {
    blake3::hash(&postcard::to_stdvec(value).expect("plain data serializes")).into()
}

impl Setup {
    fn new(task: &Task, mut names: Names) -> Result<Self> {
        let (mut args, mut sources, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for (index, arg) in task.args.iter().enumerate() {
            args.push(match arg {
                Arg::Text(text) => text.clone(),
                Arg::Name(name) => OsString::from_vec(names.hide(name.as_bytes())),
                Arg::Source(file) | Arg::Input(file) | Arg::Output(file) => {
                    folder::alias(index, file).into()
                }
            });
            match arg {
                Arg::Source(file) => sources.push(file),
                Arg::Input(file) => inputs.push(fs::read(file).ok()),
                _ => {}
            }
        }
        let [source] = sources[..] else { return Refusal::passing("it has no single source") };
        let cwd = names.hide(task.cwd.canonicalize()?.as_os_str().as_bytes());
        let mut env = task.env.clone();
        env.retain(|(name, _)| name != "TMPDIR");
        env.push(("TMPDIR".into(), folder::ALIAS.into()));
        for (_, value) in env.iter_mut().filter(|(name, _)| name == "PWD") {
            *value = OsString::from_vec(names.hide(value.as_bytes()));
        }
        let text = Text::new(fs::read(source)?, &mut names)?;

        let program = task.program.as_os_str();
        let key = digest(&(FORMAT, machine::identity()?, program, &args, &env, &cwd));
        let (real_names, inputs) = (digest(&names.real()), digest(&inputs));
        let mut hasher = blake3::Hasher::new_keyed(&key);
        let mut images = Vec::new();
        for index in 0..text.stops.len() {
            let prefix: Name = hasher.update(text.before(index)).finalize().into();
            let name = (prefix, (index >= text.neutral_stops).then_some(real_names));
            images.push([digest(&name), digest(&(name, inputs))]);
        }
        Ok(Self { args, env, cwd, names, text, key, source: mark(&real_names), images })
    }

    fn choose(&self, history: &mut History, store: &Store, task: &Task) -> Result<Choice> {
        let marks: Vec<Mark> = self.images.iter().map(|[name, _]| mark(name)).collect();
        let is_ours = |mark: &Mark| *mark == self.source || marks.contains(mark);
        if let Some((_, refusal)) = history.refusals.iter().find(|(mark, _)| is_ours(mark)) {
            return Err(refusal.clone());
        }
        let opened = marks.iter().position(|mark| history.past_inputs.contains(mark));
        let name =
            |index: usize| &self.images[index][usize::from(opened.is_some_and(|at| at <= index))];

        let mut choice = Choice::default();
        let exists = store.listing()?;
        let candidates = self.images.iter().enumerate().rev();
        let candidates = candidates.flat_map(|(index, names)| names.map(|name| (index, name)));
        for (index, name) in candidates.filter(|(_, name)| exists(name)) {
            let Ok(file) = store.take(&name) else { continue };
            match Image::read(&file, name) {
                Ok(image) if image.past.facts.hold(task) => {
                    history.guesses.retain(|guess| *guess != marks[index]);
                    choice.resumed = Some((index, image, file));
                    break;
                }
                _ => store.remove(&name),
            }
        }

        let ours: Vec<Mark> = (0..marks.len()).map(|index| mark(name(index))).collect();
        let seen: std::collections::HashSet<Mark> = history.seen.iter().copied().collect();
        let situation = Situation {
            resumed: choice.resumed.as_ref().map(|(index, ..)| *index),
            shared: ours.iter().rposition(|mark| seen.contains(mark)),
            guess: (history.guesses.len() < MOST_GUESSES).then(|| self.text.header_stops - 1),
        };
        history.seen.extend(ours.iter().filter(|mark| !seen.contains(*mark)));
        let mut reason = "no earlier input begins alike";
        for (index, is_guess) in choice::choose(&self.text.stops, situation) {
            let size = GROWTH * self.text.stops[index].offset as u64;
            match store.draft(name(index)) {
                Some(draft) if store.reserve(&draft, size) => {
                    history.guesses.extend(is_guess.then_some(marks[index]));
                    choice.drafts.push((index, draft));
                }
                Some(_) => reason = "the cache has no room for an image",
                None => reason = "another compile is saving its image",
            }
        }
        if choice.resumed.is_none() && choice.drafts.is_empty() {
            return Refusal::passing(reason);
        }
        Ok(choice)
    }
}

impl<'a> Attempt<'a> {
    pub fn prepare(store: &'a Store, task: &'a Task) -> Result<Self> {
        machine::check_support()?;
        let choose = |names| {
            let setup = Setup::new(task, names)?;
            let choice = store.history(&setup.key, |it| setup.choose(it, store, task))??;
            Ok((setup, choice))
        };
        let (setup, choice) = match choose(Names::new(task.only_copies_names)) {
            Err(Refusal::UsedName) => choose(Names::new(false)),
            chosen => chosen,
        }?;
        let resumed = choice.resumed.as_ref().map(|(index, ..)| *index);
        let last = choice.drafts.last().map(|(index, _)| *index).or(resumed).unwrap_or_default();
        let named_at = last.min(setup.text.neutral_stops - 1);
        let folder = Folder::create(task, setup.text.parts(named_at))?;
        let outcome = Refusal::passing("this system does not let warpcc trace it");
        Ok(Self {
            store,
            task,
            setup,
            folder,
            choice,
            named_at,
            outcome,
            printed: Default::default(),
        })
    }

    pub fn args(&self) -> &[OsString] {
        &self.setup.args
    }

    pub fn env(&self) -> &[(OsString, OsString)] {
        &self.setup.env
    }

    /// Runs the process to its end and reaps it. The calling thread must have seized it, and it must
    /// have stopped at its `exec`. `observer` hears of what it depends on, now or when it was saved.
    pub fn follow(&mut self, pid: i32, observer: &mut dyn FnMut(&Access)) -> Ending {
        let tracee = Tracee::new(pid);
        self.outcome = self.drive(&tracee, observer);
        tracee.end()
    }

    fn drive(&mut self, tracee: &Tracee, observer: &mut dyn FnMut(&Access)) -> Result<Summary> {
        let Self { store, setup, folder, choice, named_at, .. } = self;
        let mut summary = Summary::default();
        let follower = Follower::new(tracee, folder, self.task, &setup.cwd, observer);
        let mut process = Process::new(follower, &setup.names);
        let mut is_named = false;
        if let Some((index, image, file)) = &choice.resumed {
            process.restore(image, file)?;
            summary.skipped = setup.text.stops[*index].real_offset;
            summary.image_size += file.metadata()?.len();
            self.printed = image.past.printed.clone();
            is_named = index > named_at;
            if is_named {
                process.know_names();
            }
        } else {
            process.start()?;
        }
        for (index, draft) in std::mem::take(&mut choice.drafts) {
            if index > *named_at && !std::mem::replace(&mut is_named, true) {
                process.run_to(setup.text.stops[*named_at].offset)?;
                process.learn_names()?;
            }
            process.run_to(setup.text.stops[index].offset)?;
            let name = &setup.images[index][usize::from(process.has_seen_inputs())];
            if process.save(*name, &draft.file, |size| store.reserve(&draft, size))? {
                summary.image_size += draft.file.metadata()?.len();
                summary.saved_images += usize::from(store.publish(draft, name).is_ok());
            }
        }
        if !is_named {
            process.learn_names()?;
        }
        let opened = process.opened_inputs_at();
        let opened = opened.and_then(|at| setup.text.stops.iter().position(|it| it.offset >= at));
        if let Some(index) = opened {
            store.history(&setup.key, |it| it.past_inputs.push(mark(&setup.images[index][0])))?;
        }
        process.run_to_end().map(|()| summary)
    }

    /// Completes the process's standard output and standard error, and delivers its outputs.
    pub fn finish(self, printed: [&mut Vec<u8>; 2]) -> Result<Summary> {
        let mut outcome = self.outcome.clone();
        for (all, before) in printed.into_iter().zip(&self.printed) {
            all.splice(..0, before.iter().copied());
            outcome = outcome.and_then(|summary| self.folder.reveal(all).map(|_| summary));
        }
        let outcome = outcome.and_then(|summary| self.folder.deliver().map(|()| summary));
        match (&outcome, &self.choice.resumed) {
            (Err(Refusal::Damaged | Refusal::Stale), Some((_, image, _))) => {
                self.store.remove(&image.name)
            }
            (Err(refusal @ (Refusal::Lasting(_) | Refusal::UsedName)), _) => {
                let note = (self.setup.source, refusal.clone());
                self.store.history(&self.setup.key, |it| it.refusals.push(note))?;
            }
            _ => {}
        }
        outcome
    }
}
