//! What is known of each declaration once its syntax has been read.

use std::ops::Range;

use crate::symbols::{END, Symbol};

/// A spelling, together with the kind of lookup that could find it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key(u32);

impl Key {
    const SPACES: u32 = 5;
    /// Stands for all the names that a structured binding looks up.
    pub const BINDING: Self = Self::free(END);

    /// A name at namespace scope.
    pub const fn free(name: Symbol) -> Self {
        Self(name * Self::SPACES)
    }

    pub fn member(name: Symbol) -> Self {
        Self(name * Self::SPACES + 1)
    }

    /// The suffix of a literal operator.
    pub fn suffix(name: Symbol) -> Self {
        Self(name * Self::SPACES + 2)
    }

    /// Every member of the classes with this name.
    pub fn whole(name: Symbol) -> Self {
        Self(name * Self::SPACES + 3)
    }

    /// A function template whose arguments may come from elsewhere than the types in a call.
    pub fn undeduced(name: Symbol) -> Self {
        Self(name * Self::SPACES + 4)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn count(symbols: usize) -> usize {
        symbols * Self::SPACES as usize
    }
}

/// What instantiating a template can do, as a set of bits.
pub(crate) type Effects = u8;
/// It adds a symbol or an initialiser to the output, even if nothing calls it.
pub(crate) const EMITS: Effects = 1;
/// It takes a place in the order in which functions are compiled.
pub(crate) const ORDERS: Effects = 2;
/// It leaves a constant in the output, even if it was only named in a template that is never used.
pub(crate) const LINGERS: Effects = 4;

/// A run of one of the graph's shared lists.
#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// A declaration stays if it is a root, or if its class stays, one of its names is mentioned (when it has any)
/// and all that it needs is mentioned.
#[derive(Default)]
pub(crate) struct Node {
    /// Its tokens before and after its members.
    pub tokens: [Span; 2],
    pub class: Option<u32>,
    pub is_root: bool,
    /// Stays whenever its class does, whatever its names.
    pub is_pinned: bool,
    pub is_template: bool,
    /// A member defined outside its class, which is what it needs.
    pub is_outside_member: bool,
    pub names: Span,
    /// Types without which it cannot be chosen.
    pub needs: Span,
    /// Keeps it whatever it needs.
    pub waiver: Option<Key>,
    pub mentions: Span,
    /// How many of its mentions, from the first, matter to the code that uses it.
    pub exposed: u32,
    /// How many of its mentions, from the first, stand outside its code.
    pub declared: u32,
    /// What instantiating it does by itself.
    pub effects: Effects,
    /// The effects that merely reading it can set off in the templates that it reaches.
    pub sets_off: Effects,
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub names: Vec<Key>,
    pub needs: Vec<Key>,
    pub mentions: Vec<Key>,
    pub roots: Vec<Key>,
    pub binding_names: Vec<Key>,
    pub key_count: usize,
}

/// For each key, a list of numbers.
pub(crate) struct Index {
    heads: Vec<u32>,
    /// A value and the entry after it. Entry 0 ends a list.
    entries: Vec<(u32, u32)>,
}

impl Index {
    pub fn new(keys: usize, capacity: usize) -> Self {
        let mut entries = Vec::with_capacity(capacity + 1);
        entries.push((0, 0));
        Self { heads: vec![0; keys], entries }
    }

    pub fn add(&mut self, key: usize, value: u32) {
        self.entries.push((value, self.heads[key]));
        self.heads[key] = self.entries.len() as u32 - 1;
    }

    pub fn get(&self, key: usize) -> impl Iterator<Item = u32> {
        let mut entry = self.heads[key];
        std::iter::from_fn(move || {
            let (value, next) = self.entries[entry as usize];
            (std::mem::replace(&mut entry, next) != 0).then_some(value)
        })
    }
}
