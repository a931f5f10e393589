//! A program that reads preprocessed text a piece at a time, and is stopped as it asks for more.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::choice::{self, Situation};
use crate::history::{History, Mark, mark};
use crate::image::{Image, Name};
use crate::names::Names;
use crate::process::Process;
use crate::setup::{Setup, digest};
use crate::store::{Draft, Store};
use crate::task::{Arg, Refusal, Result, Summary, Task};
use crate::text::Text;

/// A guess at the bytes of image for each byte of text, until the size is known.
const GROWTH: u64 = 20;

pub struct InOrder {
    text: Text,
    /// For each stop, the name of its image before and after the other inputs have been seen.
    images: Vec<[Name; 2]>,
    resumed: Option<(usize, Image, File)>,
    drafts: Vec<(usize, Draft)>,
    /// The stop at which the process learns the real names.
    named_at: usize,
}

impl InOrder {
    pub fn choose<'a>(
        store: &'a Store,
        task: &'a Task,
        file: &Path,
        names: Names,
    ) -> Result<(Setup<'a>, Self)> {
        let mut setup = Setup::new(store, task, names, Default::default())?;
        let text = Text::new(fs::read(file)?, &mut setup.names)?;
        let input = |arg: &Arg| if let Arg::Input(file) = arg { fs::read(file).ok() } else { None };
        let inputs = digest(&task.args.iter().map(input).collect::<Vec<_>>());
        let real_names = digest(&setup.names.real());
        setup.source = mark(&real_names);
        let mut hasher = blake3::Hasher::new_keyed(&setup.key);
        let mut images = Vec::new();
        for index in 0..text.stops.len() {
            let prefix: Name = hasher.update(text.before(index)).finalize().into();
            let name = (prefix, (index >= text.neutral_stops).then_some(real_names));
            images.push([digest(&name), digest(&(name, inputs))]);
        }
        let mut reading = Self { text, images, resumed: None, drafts: Vec::new(), named_at: 0 };
        store.history(&setup.key, |history| reading.choose_images(history, &setup))??;
        let resumed = reading.resumed.as_ref().map(|(index, ..)| *index);
        let last = reading.drafts.last().map(|(index, _)| *index).or(resumed).unwrap_or_default();
        reading.named_at = last.min(reading.text.neutral_stops - 1);
        Ok((setup, reading))
    }

    fn choose_images(&mut self, history: &mut History, setup: &Setup) -> Result<()> {
        let Self { text, images, resumed, drafts, .. } = self;
        let Setup { store, task, .. } = setup;
        let marks: Vec<Mark> = images.iter().map(|[name, _]| mark(name)).collect();
        history.check_refusals(|mark| *mark == setup.source || marks.contains(mark))?;
        let opened = marks.iter().position(|mark| history.past_inputs.contains(mark));
        let name = |index: usize| &images[index][usize::from(opened.is_some_and(|at| at <= index))];

        let exists = store.listing()?;
        let candidates = images.iter().enumerate().rev();
        let candidates = candidates.flat_map(|(index, names)| names.map(|name| (index, name)));
        for (index, name) in candidates.filter(|(_, name)| exists(name)) {
            match store.take(&name) {
                Some((image, file)) if image.past.check(task, &setup.env, &mut |_| {}).is_ok() => {
                    history.guesses.retain(|guess| *guess != marks[index]);
                    *resumed = Some((index, image, file));
                    break;
                }
                _ => store.remove(&name),
            }
        }

        let ours: Vec<Mark> = (0..marks.len()).map(|index| mark(name(index))).collect();
        let situation = Situation {
            resumed: resumed.as_ref().map(|(index, ..)| *index),
            shared: history.note_seen(&ours),
            guess: history.may_guess(task).then(|| text.header_stops - 1),
        };
        let mut refusal = Refusal::passing(choice::UNSHARED);
        for (index, is_guess) in choice::choose(&text.stops, situation) {
            match store.draft(name(index), GROWTH * text.stops[index].offset as u64) {
                Ok(draft) => {
                    history.guesses.extend(is_guess.then_some(marks[index]));
                    drafts.push((index, draft));
                }
                Err(why) => refusal = Err(why),
            }
        }
        if resumed.is_none() && drafts.is_empty() { refusal } else { Ok(()) }
    }

    pub fn write(&self, mut file: &File) -> io::Result<()> {
        self.text.parts(self.named_at).iter().try_for_each(|part| file.write_all(part))
    }

    pub fn image(&self) -> Option<&Image> {
        self.resumed.as_ref().map(|(_, image, _)| image)
    }

    pub fn drive(&mut self, mut process: Process, setup: &Setup) -> Result<Summary> {
        let (stops, named_at) = (&self.text.stops, self.named_at);
        let (mut is_named, mut skipped) = (false, 0);
        if let Some((index, image, file)) = &self.resumed {
            process.restore(image, file, !self.drafts.is_empty())?;
            (is_named, skipped) = (*index > named_at, stops[*index].real_offset);
            if is_named {
                process.know_names();
            }
        } else {
            process.start()?;
        }
        for (index, draft) in std::mem::take(&mut self.drafts) {
            if index > named_at && !std::mem::replace(&mut is_named, true) {
                process.run_to(stops[named_at].offset)?;
                process.learn_names()?;
            }
            process.run_to(stops[index].offset)?;
            process.save(self.images[index][usize::from(process.past().has_seen_inputs)], draft)?;
        }
        if !is_named {
            process.learn_names()?;
        }
        let opened = process.opened_inputs_at();
        if let Some(index) = opened.and_then(|at| stops.iter().position(|it| it.offset >= at)) {
            let stop = mark(&self.images[index][0]);
            setup.store.history(&setup.key, |it| it.past_inputs.push(stop))?;
        }
        Ok(Summary { skipped, ..process.run_to_end()? })
    }
}
