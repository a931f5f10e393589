//! What the commands produce: reports on stdout, and files that appear whole or not at all.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::path::Path;

use warpcc_driver::{Error, Result};

/// Buffered stdout for `write!`. A reader that leaves early, as `head` does, changes nothing else:
/// the work goes on and the exit status stands.
pub struct Report {
    out: BufWriter<StdoutLock<'static>>,
    failure: Option<io::Error>,
}

impl Report {
    pub fn new() -> Self {
        Self { out: BufWriter::with_capacity(1 << 16, io::stdout().lock()), failure: None }
    }

    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        self.attempt(|out| out.write_fmt(text));
    }

    pub fn json(&mut self, value: &impl serde::Serialize) {
        self.attempt(|out| Ok(serde_json::to_writer(out, value)?));
    }

    /// Call it before writing to stderr, to keep the two in order.
    pub fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush();
        match self.failure {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot write the report: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn attempt(
        &mut self,
        write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> io::Result<()>,
    ) {
        if self.failure.is_none() {
            self.failure = write(&mut self.out).err();
        }
    }
}

/// A name from a file, with whatever could steer a terminal replaced.
pub fn printable(name: &str) -> Cow<'_, str> {
    if name.contains(char::is_control) {
        name.replace(char::is_control, "?").into()
    } else {
        name.into()
    }
}

/// `1 image`, `2 images`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Renames a new file over `path`, so a link there is replaced and not followed.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    warpcc_exec::atomic::write(path, 0o666, bytes)
        .map_err(|error| Error::io("write", path, error.kind()))
}

/// Columns as wide as their widest cell. `align` has a `<` or a `>` for each.
pub fn table(out: &mut Report, align: &str, rows: &[Vec<String>]) {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let columns: Vec<_> = align.chars().enumerate().map(|(at, side)| (side, width(at))).collect();
    for row in rows {
        let mut line = String::new();
        for (cell, &(side, width)) in row.iter().zip(&columns) {
            let padding = " ".repeat(width - cell.chars().count());
            let cell = printable(cell);
            line.extend(if side == '>' {
                ["  ", &padding, &cell]
            } else {
                ["  ", &cell, &padding]
            });
        }
        writeln!(out, "{}", line.trim_end());
    }
}

/// It is removed when it is dropped.
pub fn temporary_file(bytes: &[u8], folder: &Path) -> Result<tempfile::NamedTempFile> {
    tempfile::NamedTempFile::new_in(folder)
        .and_then(|mut file| file.write_all(bytes).map(|()| file))
        .map_err(|error| Error::io("write in", folder, error))
}
