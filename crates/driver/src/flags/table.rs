//! The shape of a dialect's table, and the tokenizer that reads a command line with one.

use std::ffi::{OsStr, OsString};

use crate::words::Word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `-c`
    Switch,
    /// `-Xclang V`
    Separate,
    /// `-arch V` or `-arch=V`
    Value,
    /// `-o V` or `-oV`
    Attached,
    /// `-march=V`, `-fsanitizeV`: the name and whatever follows it
    Prefix,
    /// `-Xarch_device V`: a name with any ending, then a value
    PrefixThenValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Input,
    /// Passed on; the table only gives its shape.
    Other,
    /// Passed on, and taken for a switch.
    Unknown,
    /// Asks for something that warpcc does anyway.
    Ignored,
    /// Only the compiler itself can act on it.
    NeedsCompiler,
    ResponseFile,
    Language,
    Output,
    OutputDir,
    StopsBeforeLink,
    Dependencies {
        only: bool,
        system: bool,
    },
    DependencyTarget,
    PhonyTargets,
    Keep,
    KeepDir,
    NamesTemporaries,
    SaveTemps,
    Run,
    RunArgs,
    Verbose,
    DryRun,
    NoColour,
    /// An arch that the compiler resolves by itself.
    CompilerArch,
    Arch {
        add: bool,
    },
    HostOnly,
    Relocatable(bool),
    LlvmFormat(bool),
    OpenMp(bool),
    OpenMpTargets,
    Triple,
    Cpu,
    NoCudaHeaders,
    UnitId,
    CudaPath,
    /// Bears on which toolkit clang finds by itself.
    FindsToolkit,
    CudaFeature,
    Own(Own),
}

/// warpcc's own flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Toolkit,
    Sass(bool),
    Ptx(bool),
    PtxVersion,
    PtxasPath,
    PtxasVersion,
    Rules,
    NoPch,
    PrintPlan,
    Explain,
    Trace,
}

/// Spellings, separated by spaces, that share a shape and a meaning.
pub type Row<'a> = (&'a str, Shape, Flag);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub flag: Flag,
    pub value: &'a OsStr,
    /// The one or two words that it was written as.
    pub words: &'a [OsString],
}

/// Splits a command line into flags and inputs. The longest spelling that fits a word wins.
pub fn tokenize<'a>(args: &'a [OsString], rows: &[Row]) -> Vec<Token<'a>> {
    let mut spellings: Vec<Row> = rows
        .iter()
        .flat_map(|(names, shape, flag)| names.split_whitespace().map(|name| (name, *shape, *flag)))
        .collect();
    spellings.sort_by_key(|(name, ..)| std::cmp::Reverse(name.len()));

    let mut tokens = Vec::new();
    let mut rest = args;
    while let Some(first) = rest.first() {
        let is_flag = (first.begins("-") && first != "-") || first.begins("@");
        let plain = Token {
            flag: if is_flag { Flag::Unknown } else { Flag::Input },
            value: first,
            words: &rest[..1],
        };
        let known = || spellings.iter().find_map(|row| read(rest, row));
        let token = is_flag.then(known).flatten().unwrap_or(plain);
        rest = &rest[token.words.len()..];
        tokens.push(token);
    }
    tokens
}

fn read<'a>(args: &'a [OsString], (name, shape, flag): &Row) -> Option<Token<'a>> {
    let tail = args[0].after(name)?;
    let joined = |value| Some(Token { flag: *flag, value, words: &args[..1] });
    let separate = || Some(Token { flag: *flag, value: args.get(1)?, words: &args[..2] });
    match (shape, tail.is_empty()) {
        (Shape::Switch, true) | (Shape::Prefix, _) | (Shape::Attached, false) => joined(tail),
        (Shape::Separate | Shape::Value | Shape::Attached, true) | (Shape::PrefixThenValue, _) => {
            separate()
        }
        (Shape::Value, false) => joined(tail.after("=")?),
        (Shape::Switch | Shape::Separate, false) => None,
    }
}
