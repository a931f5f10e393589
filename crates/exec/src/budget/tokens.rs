//! make's jobserver. One action runs on the token that make spent to start this process.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};

use crate::Settings;
use crate::sys::jobserver;

pub struct Tokens {
    limit: Limit,
    held: Vec<u8>,
}

enum Limit {
    None,
    /// make has a limit and no tokens to give, or none that can be reached.
    OneAction,
    Pipe(File),
}

impl Tokens {
    pub fn new(settings: &Settings) -> Self {
        let variables = ["CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"].map(OsStr::new);
        let flags = variables.iter().find_map(|&name| settings.env.get(name));
        let limit = flags.map_or(Limit::None, |flags| Limit::of(&flags.to_string_lossy()));
        Self { limit, held: Vec::new() }
    }

    pub fn are_limited(&self) -> bool {
        !matches!(self.limit, Limit::None)
    }

    /// Whether one more action may join those that run. Takes a token for it if one is free.
    pub fn allow_another(&mut self, running: usize) -> bool {
        let mut token = [0];
        if let Limit::Pipe(pipe) = &mut self.limit
            && running > self.held.len()
            && pipe.read_exact(&mut token).is_ok()
        {
            self.held.extend(token);
        }
        !self.are_limited() || running <= self.held.len()
    }

    /// Returns the tokens that this many actions do not need.
    pub fn keep_for(&mut self, actions: usize) {
        let spare = self.held.split_off(actions.saturating_sub(1).min(self.held.len()));
        if let Limit::Pipe(pipe) = &mut self.limit {
            let _ = pipe.write_all(&spare);
        }
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        self.keep_for(0);
    }
}

impl Limit {
    /// Plain `make` and `make -j` set none.
    fn of(flags: &str) -> Self {
        let words: Vec<_> = flags.split_whitespace().take_while(|&word| word != "--").collect();
        let named = words.iter().filter_map(|word| {
            word.strip_prefix("--jobserver-auth=").or(word.strip_prefix("--jobserver-fds="))
        });
        let named: Vec<_> = named.collect();
        if named.is_empty() && !words.contains(&"-j1") {
            return Self::None;
        }
        // make 4.4 adds a pair of negative numbers where it has closed the pipe.
        let pipe = named.into_iter().rfind(|name| !name.starts_with('-')).and_then(|name| {
            if let Some(path) = name.strip_prefix("fifo:") {
                return jobserver::open(path);
            }
            let (read, write) = name.split_once(',')?;
            jobserver::open_inherited([read.parse().ok()?, write.parse().ok()?])
        });
        pipe.map_or(Self::OneAction, Self::Pipe)
    }
}
