//! Copies relocatable modules out of a file, each into an object that holds nothing else.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use object::elf;
use warpcc_action::{Caching, Printed};

use super::contents::{Contents, for_each_object};
use crate::builtins::io::{Outcome, write};
use crate::model::{Arg, Builtin, Kind, Meaning, Piece, Program, Step, Syntax};

pub const SPLIT: Builtin = Builtin { name: "split-modules", run: split };

const SECTION_NAMES: &str = "\0.shstrtab\0__nv_relfatbin\0__nv_module_id\0.nvFatBinSegment\0";
/// Of the file's header, and of each section's.
const HEADER_SIZE: usize = 64;

/// `FILE INDEX OUTPUT INDEX OUTPUT...`
pub fn step(file: &Path, outputs: Vec<(usize, PathBuf)>) -> Step {
    let mut step = Step::new(Kind::Adapt, Syntax::Plain, Program::Builtin(SPLIT), &[]);
    step.args.push(Arg::input(file));
    for (index, output) in outputs {
        let output = Arg::word(Meaning::Operand, [Piece::output(output)]);
        step.args.extend([Arg::other(index.to_string()), output]);
    }
    // A thin archive's members are files of their own.
    step.caching = Caching::Never;
    step
}

fn split(args: &[OsString]) -> Outcome {
    let (file, pairs) = args.split_first().ok_or("no file was named")?;
    let pairs = pairs.chunks_exact(2);
    let mut outputs: HashMap<usize, &OsString> =
        pairs.filter_map(|pair| Some((pair[0].to_str()?.parse().ok()?, &pair[1]))).collect();
    let (mut index, mut outcome) = (0, Ok(Printed::default()));
    for_each_object(Path::new(file), &mut |_, bytes| {
        for (id, fatbin) in Contents::of(bytes).relocatable {
            if let Some(output) = outputs.remove(&index).filter(|_| outcome.is_ok()) {
                outcome = write(output, object_of(machine(bytes), &id, &fatbin));
            }
            index += 1;
        }
    });
    // A source of this command may turn out to have no device code.
    for output in outputs.into_values() {
        write(output, object(machine(&[]), &[]))?;
    }
    outcome
}

fn machine(object: &[u8]) -> u16 {
    match object.get(18..20) {
        Some(&[low, high]) if object.starts_with(&elf::ELFMAG) => u16::from_le_bytes([low, high]),
        _ if cfg!(target_arch = "aarch64") => elf::EM_AARCH64,
        _ => elf::EM_X86_64,
    }
}

fn object_of(machine: u16, id: &str, fatbin: &[u8]) -> Vec<u8> {
    let id = format!("{id}\0");
    // nvlink looks no further into an object that has no section for the fatbin's wrapper.
    let wrapper = (".nvFatBinSegment", [0; 24].as_slice());
    object(machine, &[("__nv_relfatbin", fatbin), ("__nv_module_id", id.as_bytes()), wrapper])
}

/// A 64-bit little-endian ELF object with these sections.
fn object(machine: u16, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let put = |record: &mut [u8], at: usize, width: usize, value: usize| {
        record[at..at + width].copy_from_slice(&(value as u64).to_le_bytes()[..width]);
    };
    let (mut file, mut table) = (vec![0; HEADER_SIZE], vec![0; HEADER_SIZE]);
    let names = [(".shstrtab", SECTION_NAMES.as_bytes())];
    for (index, (name, data)) in names.iter().chain(sections).enumerate() {
        let kind = if index == 0 { elf::SHT_STRTAB } else { elf::SHT_PROGBITS };
        let mut header = [0; HEADER_SIZE];
        put(&mut header, 0, 4, SECTION_NAMES.find(name).unwrap_or_default());
        put(&mut header, 4, 4, kind as usize);
        put(&mut header, 24, 8, file.len());
        put(&mut header, 32, 8, data.len());
        put(&mut header, 48, 8, 8);
        table.extend(header);
        file.extend_from_slice(data);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    let fields = [
        (16, 2, elf::ET_REL.into()),
        (18, 2, machine.into()),
        (20, 4, elf::EV_CURRENT.into()),
        (40, 8, file.len()),
        (52, 2, HEADER_SIZE),
        (58, 2, HEADER_SIZE),
        (60, 2, table.len() / HEADER_SIZE),
        (62, 2, 1),
    ];
    fields.into_iter().for_each(|(at, width, value)| put(&mut file, at, width, value));
    [file, table].concat()
}
