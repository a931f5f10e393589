//! A random project: headers, and sources that share them. Each source is a whole program.

use std::collections::BTreeSet;

const PIECES: &str = include_str!("pieces.txt");

const COMMON_FLAGS: [&[&str]; 3] =
    [&["-O0", "-O2", "-O3"], &["-std=c++17", "-std=c++20"], &["", "", "-DNDEBUG"]];
const CLANG_FLAGS: [&[&str]; 3] = [
    &["--offload-arch=sm_80", "--offload-arch=sm_80", "--offload-arch=sm_80,sm_90"],
    &["", "", "-g", "-gline-tables-only", "-fgpu-rdc --no-offload-new-driver -cuid=unit"],
    &["", "-Wall", "-Wall -Wextra", "-Wall -fcolor-diagnostics"],
];
const NVCC_FLAGS: [&[&str]; 3] = [
    &[
        "-arch=sm_80",
        "-arch=sm_80",
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90",
    ],
    &["", "", "-g", "-G", "-lineinfo", "-rdc=true"],
    &["", "-Xcompiler -Wall"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Clang,
    Nvcc,
}

/// SplitMix64, so that a seed means the same everywhere.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

struct Piece {
    template: &'static str,
    /// Decides its numbers.
    seed: u64,
    header: usize,
    /// The sources that have its source part. The others see only its header part.
    users: Vec<usize>,
}

struct Header {
    /// Also says how it is found.
    folder: &'static str,
    has_pragma_once: bool,
    /// Unused declarations, since a shortcut may wait for a header of some size.
    filler: usize,
}

pub struct Project {
    pub flags: String,
    pub sources: usize,
    /// Whether a compiler may reject it as it is now.
    pub may_fail: bool,
    random: Random,
    templates: Vec<&'static str>,
    headers: Vec<Header>,
    pieces: Vec<Piece>,
    /// The sources name the fixed headers too, before their own.
    fixed_first: bool,
    /// Host code that moves the lines below it, in the last header and in the sources.
    shifts: [usize; 2],
}

impl Project {
    pub fn new(seed: u64, dialect: Dialect) -> Self {
        let mut random = Random(seed);
        let (own_flags, other) = match dialect {
            Dialect::Clang => (CLANG_FLAGS, "[nvcc]"),
            Dialect::Nvcc => (NVCC_FLAGS, "[clang]"),
        };
        let flags: Vec<_> =
            COMMON_FLAGS.iter().chain(&own_flags).map(|it| random.pick(it)).collect();
        let flags = flags.join(" ") + " -Irelative -I$PROJECT/absolute -isystem $PROJECT/system";
        let fits =
            |it: &&str| !it.contains(other) && (flags.contains("++20") || !it.contains("[c++20]"));
        let templates = PIECES.split("\n== ").skip(1).filter(fits).collect();
        let header = |_| Header {
            folder: random.pick(&[".", "relative", "absolute", "absolute", "system", "system"]),
            has_pragma_once: random.below(2) == 0,
            filler: random.pick(&[0, 2000, 2000]),
        };
        let mut project = Self {
            headers: (0..2).map(header).collect(),
            sources: 2 + random.below(2),
            fixed_first: random.below(2) == 0,
            may_fail: false,
            shifts: [0; 2],
            pieces: Vec::new(),
            flags,
            templates,
            random,
        };
        (0..4 + project.random.below(24)).for_each(|_| project.add_piece(false));
        project
    }

    fn add_piece(&mut self, is_error: bool) {
        let mut choices = self.templates.clone();
        choices.retain(|template| template.contains("[error]") == is_error);
        let random = &mut self.random;
        let (template, last) = (random.pick(&choices), self.sources - 1);
        let is_for_all = template.contains("[all]");
        self.pieces.push(Piece {
            template,
            seed: random.below(usize::MAX) as u64,
            header: random.below(self.headers.len()),
            users: (0..=last)
                .filter(|&it| it == last || random.below(2) == 0 || is_for_all)
                .collect(),
        });
        self.may_fail |= is_error;
    }

    /// Changes numbers, adds a piece or removes one.
    pub fn edit(&mut self) {
        let piece = self.random.below(self.pieces.len());
        match self.random.below(4) {
            0 => self.add_piece(false),
            1 => drop(self.pieces.remove(piece)),
            _ => self.pieces[piece].seed += 1,
        }
    }

    pub fn shift_lines(&mut self) {
        self.shifts[self.random.below(2)] += 1 + self.random.below(9);
    }

    pub fn add_error(&mut self) {
        self.add_piece(true);
    }

    /// The names and texts of all files. The sources are `0.cu`, `1.cu` and so on.
    pub fn files(&self) -> Vec<(String, String)> {
        let headers = self.headers.iter().enumerate();
        let headers = headers.map(|(n, it)| (format!("{}/{n}.h", it.folder), self.header(n)));
        headers.chain((0..self.sources).map(|n| (format!("{n}.cu"), self.source(n)))).collect()
    }

    fn header(&self, index: usize) -> String {
        let Header { has_pragma_once, filler, .. } = self.headers[index];
        let includes = if index == 0 { self.fixed_includes() } else { String::new() };
        let filler: String = (0..filler).map(|n| format!("int filler{index}_{n}();\n")).collect();
        let shift = if index + 1 == self.headers.len() { self.shifts[0] } else { 0 };
        let shift = (0..shift).map(|n| format!("inline int shift{n}() {{ return {n}; }}\n"));
        let body = includes
            + &shift.collect::<String>()
            + &self.parts("header", |piece| piece.header == index)
            + &filler;
        match has_pragma_once {
            true => format!("#pragma once\n{body}"),
            false => format!("#ifndef HEADER_{index}\n#define HEADER_{index}\n{body}#endif\n"),
        }
    }

    fn source(&self, index: usize) -> String {
        let mut text = if self.fixed_first { self.fixed_includes() } else { String::new() };
        for (n, header) in self.headers.iter().enumerate() {
            text += &match header.folder {
                "." | "relative" => format!("#include \"{n}.h\"\n"),
                _ => format!("#include <{n}.h>\n"),
            };
        }
        text += &"int shifted();\n".repeat(self.shifts[1]);
        let [code, run] =
            ["source", "run"].map(|part| self.parts(part, |piece| piece.users.contains(&index)));
        // Without an external definition, nvcc draws a random id.
        format!("{text}\nint source{index}() {{ return 0; }}\n{code}int main() {{\n{run}}}\n")
    }

    fn fixed_includes(&self) -> String {
        let needs = self.parts("needs", |_| true);
        let names = BTreeSet::from_iter(needs.lines().chain(["cstdio"]));
        names.iter().map(|name| format!("#include <{name}>\n")).collect()
    }

    fn parts(&self, name: &str, is_wanted: impl Fn(&Piece) -> bool) -> String {
        let pieces = self.pieces.iter().enumerate().filter(|(_, piece)| is_wanted(piece));
        pieces.filter_map(|(id, piece)| piece.part(name, id)).collect()
    }
}

impl Piece {
    fn part(&self, name: &str, id: usize) -> Option<String> {
        let text = self.template.split("\n-- ").find_map(|part| part.strip_prefix(name))?;
        let mut text = text.trim().replace("_ID", &format!("_{id}")) + "\n";
        let mut random = Random(self.seed);
        while text.contains("NUM") {
            text = text.replacen("NUM", &(1 + random.below(99)).to_string(), 1);
        }
        Some(text)
    }
}
