//! Drops unreachable header declarations from preprocessed C++.
//!
//! Most of what a CUDA front end parses comes from system and toolkit headers and is never used. [`trim`] removes
//! what nothing can reach, and leaves every other token at its own file, line and column. `docs/trimming.md`
//! argues why the compiler's output stays the same.
//!
//! ```
//! use warpcc_trim::{Options, Pass, trim};
//!
//! let input = b"# 1 \"a.cu\"\n# 1 \"lib.h\" 1 3\nint used();\nint unused();\n# 2 \"a.cu\" 2\nint x = used();\n";
//! let trimmed = trim(input, &Options::new(Pass::Host))?;
//! assert_eq!(trimmed.text, b"# 1 \"a.cu\"\n# 1 \"lib.h\" 3\nint used();\n# 2 \"a.cu\"\nint x = used();\n");
//! # Ok::<(), warpcc_trim::Unsupported>(())
//! ```

mod directives;
mod effects;
mod emit;
mod graph;
mod lexer;
mod messages;
mod numbering;
mod reach;
mod rules;
mod symbols;
mod syntax;
mod vocabulary;

use std::fmt;
use std::path::PathBuf;

pub use directives::unescape;
pub use messages::may_have_caused;
pub use numbering::shows_numbering;

/// Who reads the text, which decides what can have an effect without being used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// cicc.
    Device {
        /// `--expt-relaxed-constexpr`: every `constexpr` function may be device code.
        relaxed_constexpr: bool,
    },
    /// cudafe++, and the host compiler after it.
    Host,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub pass: Pass,
    /// Folders whose headers are trimmed like system headers, spelled as on the preprocessor's command line.
    pub toolkit_folders: Vec<PathBuf>,
    /// Names to keep as if the user's code mentioned them.
    pub roots: Vec<String>,
    /// The host compiler emits constants that nothing uses, as gcc does without `-O`.
    pub emits_unused_constants: bool,
}

impl Options {
    pub fn new(pass: Pass) -> Self {
        Self { pass, toolkit_folders: Vec::new(), roots: Vec::new(), emits_unused_constants: false }
    }
}

#[derive(Clone, Debug)]
pub struct Trimmed {
    pub text: Vec<u8>,
    /// The files that were open to trimming, one on each line.
    pub headers: Vec<u8>,
}

/// Why a text was not trimmed. It should be compiled as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    TooLarge,
    NotPreprocessed,
    Malformed,
    Offloading,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::TooLarge => "the text is larger than 512 MiB",
            Self::NotPreprocessed => {
                "the text lacks line markers, or holds comments, digraphs or other directives"
            }
            Self::Malformed => "the text has an unpaired bracket or quote",
            Self::Offloading => "the text has OpenMP or OpenACC declarations",
        })
    }
}

impl std::error::Error for Unsupported {}

/// Removes the declarations of system and toolkit headers that the rest of `input` cannot reach.
pub fn trim(input: &[u8], options: &Options) -> Result<Trimmed, Unsupported> {
    let source = lexer::lex(input, &options.toolkit_folders)?;
    let mut graph = rules::build(&source, options);
    effects::keep_instantiators(&mut graph);
    let mut kept_tokens = vec![false; source.token_count];
    for (node, _) in
        graph.nodes.iter().zip(reach::kept_nodes(&graph)).filter(|(_, is_kept)| *is_kept)
    {
        node.tokens.iter().for_each(|span| kept_tokens[span.range()].fill(true));
    }
    let headers =
        source.files.iter().filter(|file| file.library).map(|file| unescape(file.spelling));
    Ok(Trimmed {
        text: emit::emit(&source, &kept_tokens),
        headers: headers.collect::<Vec<_>>().join(&b'\n'),
    })
}
