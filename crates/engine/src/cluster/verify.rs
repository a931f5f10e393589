//! Whether a run on a worker saw just what a run here would see.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_action::{Access, Observer, Use, matches_any};
use warpcc_exec::sys::root::KERNEL_FOLDERS;

use super::job::{Found, Report, Seen, Start};
use super::parcel::{Parcel, matters};
use super::setback::Setback;

/// Paths in the kernel's folders whose answers can reach an output. The rest tell a program of
/// itself, or how much room it has.
const OF_THE_MACHINE: &[&str] = &["/proc/cpuinfo", "/proc/*/root/*", "*/../*"];
const HARMLESS_DEVICES: &[&str] = &["/dev", "/dev/null", "/dev/zero", "/dev/tty", "/dev/*random"];

/// The observer hears of the run as if it had been here, and before the files are checked, so that
/// no change can come between what the worker saw and what the observer records.
pub fn verify(
    report: &Report,
    parcel: &Parcel,
    work: &Path,
    observer: Option<&mut (dyn Observer + '_)>,
) -> Result<(), Setback> {
    let (settings, view) = (parcel.settings, &parcel.view);
    let whole = |seen: &Seen| seen.start.folder(&settings.cwd, work).join(&seen.path);
    report.doubt.clone().map_or(Ok(()), |doubt| Err(Setback::Stays(doubt)))?;
    // What had an output's name before does not matter, unless it is read.
    let outputs: Vec<_> = parcel.action.outputs.iter().map(|it| settings.cwd.join(it)).collect();
    let is_output = |(seen, path): &(&Seen, PathBuf)| {
        matches!(seen.how, Use::Look | Use::Measure | Use::Replace) && outputs.contains(path)
    };
    let others = report.seen.iter().map(|seen| (seen, whole(seen))).filter(|it| !is_output(it));
    let others: Vec<_> = others.collect();
    others.iter().try_for_each(|(seen, path)| check_use(path, seen.how))?;
    if let Some(observer) = observer.filter(|_| report.succeeded) {
        replay(report, work, observer);
    }

    let own = parcel.action.command().map_or(&[][..], |command| &command.env);
    let is_lacking = |name: &&OsString| {
        matters(name)
            && settings.env.contains_key(*name)
            && !parcel.variables.contains_key(*name)
            && own.iter().all(|(own, _)| own != *name)
    };
    if let Some(name) = report.variables.iter().find(is_lacking) {
        return Err(Setback::Lacks(format!("the variable {}", name.display())));
    }
    for (seen, path) in others.into_iter().filter(|(_, path)| !is_kernels(path)) {
        let is_same = seen.found == Found::at(&path, seen.how, parcel.action.records_times)
            && (seen.found == Found::Absent || (seen.start != Start::Work && view.has(&path)));
        let is_run = is_same && seen.how == Use::Run && seen.found != Found::Absent;
        let loader = if is_run { view.loader(&path, settings.known_programs)? } else { None };
        if !is_same || loader.is_some_and(|loader| !view.has(&loader)) {
            return Err(Setback::Lacks(seen.path.display().to_string()));
        }
    }
    check_unchanged(parcel)?;
    if report.succeeded { Ok(()) } else { Err(Setback::Failed) }
}

pub fn check_unchanged(parcel: &Parcel) -> Result<(), Setback> {
    let changed = parcel.view.first_changed();
    changed.map_or(Ok(()), |path| Err(Setback::Stays(format!("{} changed", path.display()))))
}

fn is_kernels(path: &Path) -> bool {
    KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

fn check_use(path: &Path, how: Use) -> Result<(), Setback> {
    let verb = match how {
        _ if matches_any(HARMLESS_DEVICES, path.as_ref()) => return Ok(()),
        _ if how.writes() => "writes",
        Use::Connect => "talks to",
        _ if path.starts_with("/dev") => "uses",
        _ if is_kernels(path) && matches_any(OF_THE_MACHINE, path.as_ref()) => "reads",
        Use::Read if matches_any(&["/proc/*/fd/*"], path.as_ref()) => "reads",
        Use::List if !is_kernels(path) => "lists",
        _ => return Ok(()),
    };
    Err(Setback::Stays(format!("it {verb} {}", path.display())))
}

fn replay(report: &Report, work: &Path, observer: &mut dyn Observer) {
    observer.note(Access::Start);
    report.variables.iter().for_each(|name| observer.note(Access::Variable(name)));
    for &Seen { ref start, ref path, how, .. } in &report.seen {
        let path = Path::new(path);
        match start {
            Start::Cwd => observer.note(Access::Path { base: None, path, how }),
            Start::Work => observer.note(Access::Path { base: None, path: &work.join(path), how }),
            Start::Folder(base) => {
                observer.note(Access::Path { base: Some(base.as_ref()), path, how })
            }
        }
    }
}
