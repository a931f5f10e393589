//! Trims a preprocessed file, and reports how much is left and how fast that went.
//!
//! `cargo run --release -p warpcc-trim --example trim -- PASS INPUT OUTPUT [TOOLKIT_INCLUDE_FOLDER]...`

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs};

use warpcc_trim::{Options, Pass, trim};

const USAGE: &str =
    "usage: trim device|device-relaxed|host|host-O0 INPUT OUTPUT [TOOLKIT_INCLUDE_FOLDER]...";
const RUNS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [pass, input, output, folders @ ..] = &arguments[..] else { return Err(USAGE.into()) };
    let emits_unused_constants = pass == "host-O0";
    let pass = match pass.to_str() {
        Some("device") => Pass::Device { relaxed_constexpr: false },
        Some("device-relaxed") => Pass::Device { relaxed_constexpr: true },
        Some("host" | "host-O0") => Pass::Host,
        _ => return Err(USAGE.into()),
    };
    let toolkit_folders = folders.iter().map(Into::into).collect();
    let options = Options { toolkit_folders, emits_unused_constants, ..Options::new(pass) };
    let input = fs::read(input)?;
    let mut fastest = Duration::MAX;
    let mut text = Vec::new();
    for _ in 0..RUNS {
        let start = Instant::now();
        text = trim(&input, &options)?.text;
        fastest = fastest.min(start.elapsed());
    }
    fs::write(output, &text)?;
    let speed = input.len() as f64 / 1e6 / fastest.as_secs_f64();
    println!("{} -> {} bytes, {speed:.0} MB/s", input.len(), text.len());
    Ok(())
}
