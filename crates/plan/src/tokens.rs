//! Reads a command line with a table of spellings. The user's line and the tools' lines both go through it.

use std::ffi::{OsStr, OsString};

use warpcc_base::words::Word;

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

/// What the flags in a table stand for.
pub trait Vocabulary: Copy {
    /// A word that is not a flag.
    const OPERAND: Self;
    /// A flag that is not in the table, which is taken for a switch.
    const UNKNOWN: Self;
}

/// Spellings, separated by spaces, that share a shape and a meaning.
pub type Row<'a, T> = (&'a str, Shape, T);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a, T> {
    pub flag: T,
    pub value: &'a OsStr,
    /// The one or two words that it was written as.
    pub words: &'a [OsString],
}

/// Splits a command line into flags and inputs. The longest spelling that fits a word wins.
pub fn tokenize<'a, T: Vocabulary>(args: &'a [OsString], rows: &[Row<T>]) -> Vec<Token<'a, T>> {
    let mut spellings: Vec<Row<T>> = rows
        .iter()
        .flat_map(|(names, shape, flag)| names.split_whitespace().map(|name| (name, *shape, *flag)))
        .collect();
    spellings.sort_by_key(|(name, ..)| std::cmp::Reverse(name.len()));

    let mut tokens = Vec::new();
    let mut rest = args;
    while let Some(first) = rest.first() {
        let is_flag = (first.begins("-") && first != "-") || first.begins("@");
        let plain = Token {
            flag: if is_flag { T::UNKNOWN } else { T::OPERAND },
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

fn read<'a, T: Copy>(args: &'a [OsString], (name, shape, flag): &Row<T>) -> Option<Token<'a, T>> {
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
