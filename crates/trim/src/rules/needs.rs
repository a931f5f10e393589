//! Finds the classes without which a declaration can never be chosen, even though its name is in use.
//!
//! A class whose name nothing kept mentions has no objects and is no template's argument.

use std::collections::HashMap;
use std::ops::Range;

use super::{Builder, Denotes};
use crate::graph::{Key, Node, Span};
use crate::symbols::*;
use crate::syntax::{Cursor, Declaration, Kind, Name, Scope};

/// A longer template header or qualifier is not searched, which keeps the work linear.
const LONGEST_HEADER: usize = 256;

/// A need, if every declaration of the spelling turns out to stand for the same class.
pub(super) struct Candidate {
    node: u32,
    name: Symbol,
    qualifier: Range<usize>,
}

/// A parameter or template argument that is just a named type, with qualifiers, `*` and `&`.
struct PlainType {
    name: Name,
    binds_only_lvalues: bool,
}

impl Builder<'_> {
    pub(super) fn add_needs(&mut self, declaration: &Declaration, scope: &Scope, node: &mut Node) {
        if scope.class.is_some() {
            return;
        }
        let first = self.candidates.len();

        let header = declaration.template_parameters.clone().unwrap_or_default();
        if let Some(name) = declaration.declared_name()
            && declaration.kind != Kind::Using
            && header.len().max(name.qualifier.len()) <= LONGEST_HEADER
        {
            self.find_needs(declaration, name, &header, node);
        }
        if self.is_free_operator(declaration) && !header.is_empty() {
            self.operators.push((self.graph.nodes.len() as u32, scope.namespace));
        }
        self.note_overload(declaration, scope, self.candidates.len() > first);
    }

    fn is_free_operator(&self, declaration: &Declaration) -> bool {
        let is_operator = |name: &Name| {
            self.last(name) == OPERATOR && self.tokens[name.last + 1].symbol != STRING
        };
        declaration.name.as_ref().is_some_and(|name| is_operator(name) && name.qualifier.is_empty())
    }

    fn find_needs(
        &mut self,
        declaration: &Declaration,
        name: &Name,
        header: &Range<usize>,
        node: &mut Node,
    ) {
        if !name.qualifier.is_empty() {
            node.is_outside_member = true;
            return self.need_owner(name);
        }
        if let Some(arguments) = name.arguments.clone() {
            self.need_all(arguments, header);
        }
        if declaration.kind == Kind::Function && declaration.is_instantiation {
            self.need_all(declaration.parameters.clone(), header);
        } else if declaration.kind == Kind::Function
            && !header.is_empty()
            && !declaration.is_untyped_function()
        {
            node.waiver = self.need_deduced(declaration, name, header);
        }
    }

    fn need(&mut self, name: Symbol, qualifier: Range<usize>) {
        self.candidates.push(Candidate { node: self.graph.nodes.len() as u32, name, qualifier });
    }

    /// A member defined outside its class needs the class.
    fn need_owner(&mut self, name: &Name) {
        let mut cursor = Cursor::new(self.tokens, name.qualifier.start);
        cursor.eat(SCOPE);
        while cursor.at < name.qualifier.end && is_name(cursor.peek()) {
            self.need(cursor.peek(), name.qualifier.start..cursor.at);
            if cursor.ahead(1) != SCOPE
                || self.facts[cursor.peek() as usize].denotes != Denotes::Nothing
            {
                return;
            }
            cursor.at += 2;
        }
    }

    /// A specialisation needs each class that is one of its arguments.
    fn need_all(&mut self, list: Range<usize>, header: &Range<usize>) {
        for plain in self.plain_types(list, header) {
            self.need(self.last(&plain.name), plain.name.qualifier);
        }
    }

    /// A function template needs `X` if it deduces `T` from a parameter `X<T>`. Returns the waiver for calls that
    /// could convert to `X` instead: those with explicit template arguments or a braced list. Nothing converts to
    /// a mutable reference, and `get<0>` still deduces its tuple.
    fn need_deduced(
        &mut self,
        declaration: &Declaration,
        name: &Name,
        header: &Range<usize>,
    ) -> Option<Key> {
        let symbol = self.last(name);
        let mut waiver = None;
        for plain in self.plain_types(declaration.parameters.clone(), header) {
            if plain.name.arguments.clone().is_some_and(|list| self.deduces(list, header)) {
                let is_tuple = self.meanings[symbol as usize].is_for_bindings
                    && self.tokens[plain.name.end - 2].symbol == ELLIPSIS;
                if symbol != OPERATOR && !plain.binds_only_lvalues && !is_tuple {
                    waiver = Some(Key::undeduced(symbol));
                }
                self.need(self.last(&plain.name), plain.name.qualifier);
            }
        }
        waiver
    }

    fn deduces(&self, arguments: Range<usize>, header: &Range<usize>) -> bool {
        let mut cursor = Cursor::new(self.tokens, arguments.start);
        std::iter::from_fn(|| cursor.list_item(arguments.end)).any(|argument| {
            let is_bare =
                self.symbols(argument.start + 1..argument.end).all(|symbol| symbol == ELLIPSIS);
            let is_function_type = self.tokens[argument.start + 1].symbol == OPEN_PAREN
                && self.tokens[argument.start - 1].symbol == LESS
                && self.tokens[argument.end - 2].symbol == ELLIPSIS;
            (is_bare || is_function_type)
                && self.is_parameter(self.tokens[argument.start].symbol, header)
        })
    }

    fn is_parameter(&self, symbol: Symbol, header: &Range<usize>) -> bool {
        is_name(symbol)
            && header.clone().any(|index| {
                let (before, after) =
                    (self.tokens[index - 1].symbol, self.tokens[index + 1].symbol);
                self.tokens[index].symbol == symbol
                    && (is_word(before) || before == ELLIPSIS)
                    && matches!(after, COMMA | GREATER | EQUALS)
            })
    }

    fn plain_types(&self, list: Range<usize>, header: &Range<usize>) -> Vec<PlainType> {
        let mut cursor = Cursor::new(self.tokens, list.start);
        std::iter::from_fn(|| cursor.list_item(list.end))
            .filter_map(|item| self.plain_type(item))
            .filter(|plain| {
                let own = self.symbols(plain.name.qualifier.start..plain.name.last + 1);
                own.filter(|&symbol| symbol != SCOPE)
                    .all(|symbol| !self.symbols(header.clone()).any(|s| s == symbol))
            })
            .collect()
    }

    fn plain_type(&self, item: Range<usize>) -> Option<PlainType> {
        let mut cursor = Cursor::new(self.tokens, item.start);
        let mut is_const = cursor.eat(CONST);
        let name = cursor.name().filter(|name| is_name(self.last(name)))?;
        let mut references = 0;
        while matches!(cursor.peek(), CONST | STAR | AMPERSAND) {
            is_const |= cursor.peek() == CONST;
            if cursor.eat(AMPERSAND) { references += 1 } else { cursor.at += 1 }
        }
        if is_name(cursor.peek()) {
            cursor.at += 1;
        }
        (cursor.at == item.end)
            .then_some(PlainType { name, binds_only_lvalues: references == 1 && !is_const })
    }

    pub(super) fn resolve_needs(&mut self) {
        for candidates in self.candidates.chunk_by(|a, b| a.node == b.node) {
            let first = self.graph.needs.len();
            for candidate in candidates {
                if let Denotes::Tag(class) = self.facts[candidate.name as usize].denotes
                    && self.are_namespaces(&candidate.qualifier)
                {
                    self.graph.needs.push(Key::free(class));
                }
            }
            let node = &mut self.graph.nodes[candidates[0].node as usize];
            node.needs = Span::new(first, self.graph.needs.len());
            if node.is_outside_member && node.needs.is_empty() && node.names.is_empty() {
                // It stays, as its class is uncertain, but its effects must still reach whoever uses that class.
                let first = self.graph.names.len();
                self.graph
                    .names
                    .extend(candidates.iter().map(|candidate| Key::free(candidate.name)));
                (node.names, node.is_pinned) = (Span::new(first, self.graph.names.len()), true);
            }
        }
    }

    /// An operator template over any type is used through the classes of its namespace. One such operator stands
    /// for the namespace, and passes the effects of all of them on to those classes.
    pub(super) fn link_open_operators(&mut self) {
        let mut classes: HashMap<u32, Vec<Key>> = HashMap::new();
        for &(namespace, name) in &self.tags {
            classes.entry(namespace).or_default().push(Key::free(name));
        }
        let mut leaders = HashMap::new();
        for &(index, namespace) in &self.operators {
            let node = &mut self.graph.nodes[index as usize];
            if !node.needs.is_empty() {
                continue;
            }
            let leader = *leaders.entry(namespace).or_insert(index);
            (node.is_root, node.is_pinned) = (true, true);
            if leader == index {
                let first = self.graph.names.len();
                self.graph.names.extend(classes.remove(&namespace).unwrap_or_default());
                node.names = Span::new(first, self.graph.names.len());
            } else {
                node.class = Some(leader);
            }
        }
    }
}
