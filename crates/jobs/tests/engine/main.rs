//! The engine, driven with gcc and small scripts.

mod budget;
mod dependencies;
mod entries;
mod executor;
mod machines;
mod processes;
mod recaps;
mod support;
mod watch;
