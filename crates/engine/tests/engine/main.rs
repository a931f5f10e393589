//! The engine, driven with gcc and small scripts.

mod ahead;
mod budget;
mod dependencies;
mod entries;
mod executor;
mod graphs;
mod machines;
mod processes;
mod support;
mod watch;
