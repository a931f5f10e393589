//! gcc's preprocessor, which reads its whole source before it looks at any of it.
//!
//! It is given the source's head, and then memory that it may not touch. When it does, it has seen
//! the head and the headers that this includes. It is saved there, and gets the rest of the source.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use memchr::memmem;

use crate::history::{History, mark};
use crate::image::{Image, Name, Past};
use crate::names::{FILLER, Names, is_plain};
use crate::process::Process;
use crate::setup::{Setup, digest};
use crate::source::Source;
use crate::store::{Draft, Store};
use crate::task::{Access, Arg, Refusal, Result, Summary, Task};
use crate::{choice, machine};

/// Until the real size is known.
const IMAGE_SIZE: u64 = 32 << 20;

pub struct Whole {
    source: Source,
    digest: Option<[u8; 32]>,
    /// The path by which the process knows the source, and the real one. They are in one folder.
    paths: [OsString; 2],
    name: Name,
    resumed: Option<(Image, File)>,
    draft: Option<Draft>,
}

impl Whole {
    pub fn choose<'a>(store: &'a Store, task: &'a Task, path: &Path) -> Result<(Setup<'a>, Self)> {
        let (real, file) = (path.as_os_str().as_bytes(), task.cwd.join(path));
        if !is_plain(real) || !file.is_file() {
            return Refusal::passing("its source has an unusual name, or is not a plain file");
        }
        let text = fs::read(&file)?;
        // gcc compares the name in a `#line` or a line marker with the source's.
        if memmem::find(&text, &[b"\"", real, b"\""].concat()).is_some() {
            return Refusal::passing("its source quotes its own name");
        }
        let source = Source::new(text, file.parent().unwrap_or(&task.cwd))?;
        // The boot is part of it, so no header can hold it by chance.
        let unique = u64::from_le_bytes(mark(&digest(&machine::identity()?)));
        let folder = &real[..memchr::memrchr(b'/', real).map_or(0, |slash| slash + 1)];
        let stand_in = [folder, format!("{FILLER}{unique:x}.cu").as_bytes()].concat();
        if task.args.iter().any(|arg| maps_name(arg, folder, [&stand_in, real])) {
            return Refusal::passing("a prefix map reaches into its source's name");
        }
        let paths = [OsString::from_vec(stand_in), path.into()];

        let mut setup = Setup::new(store, task, Names::new(false), paths[0].clone())?;
        let name = digest(&(setup.key, source.head(), source.size()));
        setup.source = mark(&digest(&(name, real)));
        let digest = (task.digest)(&file);
        let mut reading = Self { source, digest, paths, name, resumed: None, draft: None };
        store.history(&setup.key, |history| reading.choose_image(history, &setup))??;
        Ok((setup, reading))
    }

    fn choose_image(&mut self, history: &mut History, setup: &Setup) -> Result<()> {
        history.check_refusals(|mark| *mark == setup.source)?;
        let head = mark(&self.name);
        self.resumed = setup.store.take(&self.name);
        if self.resumed.is_some() {
            history.guesses.retain(|guess| *guess != head);
            return Ok(());
        }
        let is_guess = !history.seen.contains(&head);
        history.seen.extend(is_guess.then_some(head));
        if is_guess && (history.guesses.contains(&head) || !history.may_guess(setup.task)) {
            return Refusal::passing(choice::UNSHARED);
        }
        self.draft = Some(setup.store.draft(&self.name, IMAGE_SIZE)?);
        history.guesses.extend(is_guess.then_some(head));
        Ok(())
    }

    /// What the process opens in the source's place. Every file is newer, so `#pragma GCC dependency`
    /// always has a message.
    pub fn write(&self, file: &File) -> io::Result<()> {
        file.set_len(self.source.size() as u64).and_then(|()| file.set_modified(UNIX_EPOCH))
    }

    /// The source's stand-in and its real name, without the folder.
    pub fn name(&self) -> Option<[Vec<u8>; 2]> {
        let name = |path: &OsString| Some(Path::new(path).file_name()?.as_bytes().to_vec());
        Some([name(&self.paths[0])?, name(&self.paths[1])?])
    }

    pub fn image(&self) -> Option<&Image> {
        self.resumed.as_ref().map(|(image, _)| image)
    }

    pub fn drive(&mut self, mut process: Process, setup: &Setup) -> Result<Summary> {
        process.read_whole(&self.paths[0]);
        let mut skipped = 0;
        if let Some((image, file)) = &self.resumed {
            let restored = process.restore(image, file, false);
            if matches!(restored, Err(Refusal::Stale(_))) {
                // Whoever edits a header may well do so again, so the next compile does not save.
                setup.store.history(&setup.key, |history| {
                    history.seen.retain(|head| *head != mark(&self.name));
                    history.guesses.push(mark(&self.name));
                })?;
            }
            restored?;
            skipped = image.files.iter().map(|file| file.contents.len()).sum();
        } else {
            process.start()?;
            process.run_through(self.source.head(), self.source.size())?;
            self.check(process.past())?;
            if process.past().printed.iter().any(|printed| !printed.is_empty()) {
                return Refusal::lasting("its headers have messages");
            }
            self.draft.take().map_or(Ok(()), |draft| process.save(self.name, draft))?;
        }
        process.give_rest(self.source.rest())?;
        let summary = process.run_to_end()?;
        self.check(process.past()).map(|()| Summary { skipped, ..summary })
    }

    /// These would show that the source is not the file that the process opened.
    fn check(&self, past: &Past) -> Result<()> {
        if past.facts.has(&Access::Variable("TZ".into())) {
            Refusal::lasting("it uses the date or time")
        } else if self.digest.is_none_or(|digest| past.facts.has_file(&digest)) {
            Refusal::passing("it includes its own source")
        } else {
            Ok(())
        }
    }
}

/// Whether this is a prefix map that would change more of either path than their folder.
fn maps_name(arg: &Arg, folder: &[u8], paths: [&[u8]; 2]) -> bool {
    const FLAG: &str = "-prefix-map=";
    let Arg::Word(word) = arg else { return false };
    let Some(start) = memmem::find(word.as_bytes(), FLAG.as_bytes()) else { return false };
    let map = &word.as_bytes()[start + FLAG.len()..];
    let mut prefixes = memchr::memchr_iter(b'=', map).map(|end| &map[..end]);
    prefixes.any(|old| old.len() > folder.len() && paths.iter().any(|path| path.starts_with(old)))
}
