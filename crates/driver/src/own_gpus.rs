//! The GPUs that `WARPCC_ARCHS` names.

use std::collections::BTreeSet;
use std::fs;

use warpcc_action::Command;
use warpcc_base::{Error, Result};
use warpcc_fatbin::Arch;
use warpcc_history::BuildId;
use warpcc_plan::{Machine, Tools};

use crate::compatibility::parse_gpu;
use crate::history;
use crate::session::Session;

/// Empty if the build is for every arch that its commands name.
pub fn read(tools: &Tools, session: &Session) -> Result<Vec<Arch>> {
    let value = session.environment.var("WARPCC_ARCHS").unwrap_or_default().to_string_lossy();
    let mut gpus = BTreeSet::new();
    for name in value.split([',', ';']).map(str::trim).filter(|name| !name.is_empty()) {
        // Blanks part archs, as in PyTorch's lists, but also the words of one product's name.
        let words: Result<Vec<_>> = name.split_whitespace().map(parse_gpu).collect();
        if name.eq_ignore_ascii_case("native") {
            gpus.extend(native(tools, session));
        } else {
            let named = words.or_else(|_| parse_gpu(name).map(|gpu| vec![gpu]));
            gpus.extend(
                named.map_err(|it| Error {
                    message: format!("WARPCC_ARCHS: {}", it.message),
                    ..it
                })?,
            );
        }
    }
    Ok(gpus.into_iter().collect())
}

/// Once for a build, and not for each of its compiles.
pub fn announce(gpus: &[Arch], session: &Session) {
    let Some(value) = session.environment.var("WARPCC_ARCHS") else { return };
    let names: Vec<_> = gpus.iter().map(Arch::to_string).collect();
    let words = match gpus {
        [] => format!("WARPCC_ARCHS={} finds no GPU here, so every arch is built", value.display()),
        _ => format!(
            "WARPCC_ARCHS keeps only the code for {}, so this output is not for shipping; \
             for that, unset it and make a clean build",
            names.join(", ")
        ),
    };
    let log = history::log(session.environment).ok().flatten();
    if log.is_none_or(|log| BuildId::of_this_process().is_first_to_say(&words, &log)) {
        session.console.note(&words);
    }
}

/// Asking wakes the GPUs, which is slow. The answer is kept while the kernel lists the same ones.
fn native(tools: &Tools, session: &Session) -> Vec<Arch> {
    let devices = fs::read_dir("/proc/driver/nvidia/gpus").into_iter().flatten().flatten();
    let devices: BTreeSet<_> = devices.map(|device| device.file_name()).collect();
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let key = boot.filter(|_| !devices.is_empty()).map(|boot| format!("gpus {boot} {devices:?}"));
    let memory = session.memory().zip(key);
    let parse = |answer: &[u8]| -> Vec<Arch> {
        let text = String::from_utf8_lossy(answer);
        text.split([',', '\n']).filter_map(|word| parse_gpu(word).ok()).collect()
    };
    if let Some(answer) = memory.as_ref().and_then(|(memory, key)| memory.note(key)) {
        return parse(&answer);
    }
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let smi = session.environment.programs("nvidia-smi").next().map(|it| Command::new(&it, &query));
    let own = tools.toolkit.as_ref().ok().and_then(|it| it.tool("__nvcc_device_query").ok());
    let questions = smi.into_iter().chain(own.map(|program| Command::new(&program, &query[..0])));
    let answers = questions.filter_map(|question| session.ask_afresh(question).ok());
    let mut answers =
        answers.filter(|answer| answer.status == 0).map(|answer| answer.printed.stdout);
    let Some(answer) = answers.find(|answer| !parse(answer).is_empty()) else { return Vec::new() };
    memory.inspect(|(memory, key)| memory.set_note(key, &answer));
    parse(&answer)
}
