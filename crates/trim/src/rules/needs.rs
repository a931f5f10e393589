//! Finds the classes without which a declaration can never be chosen, even though its name is in use.
//!
//! A class whose name nothing kept mentions has no objects and is no template's argument.

use std::collections::HashMap;
use std::ops::Range;

use super::{Builder, Denotes};
use crate::graph::{Key, Node, Span};
use crate::symbols::*;
use crate::syntax::{Cursor, Declaration, GLOBAL_NAMESPACE, Kind, Name, Scope};

/// A longer template header, qualifier or parameter list is not searched, which keeps the work linear.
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

/// How a template parameter is declared.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Single,
    Pack,
    Defaulted,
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

    /// A function template needs `X` if it cannot be called without an `X` for a parameter `X<T>`: nothing converts
    /// to a mutable reference, and nothing else gives a `T` that stands only inside `X`. Returns the waiver for
    /// calls that could convert all the same: those with explicit template arguments or a braced list. `get<0>`
    /// still deduces its tuple.
    fn need_deduced(
        &mut self,
        declaration: &Declaration,
        name: &Name,
        header: &Range<usize>,
    ) -> Option<Key> {
        let (symbol, parameters) = (self.last(name), &declaration.parameters);
        if parameters.len() > LONGEST_HEADER {
            return None;
        }
        let plain_types = self.plain_types(parameters.clone(), header);
        let mut waiver = None;
        for plain in &plain_types {
            let Some(arguments) = &plain.name.arguments else { continue };
            let class = self.last(&plain.name);
            let is_tuple = self.meanings[symbol as usize].is_for_bindings
                && self.tokens[plain.name.end - 2].symbol == ELLIPSIS;
            // A pack that nothing deduces is empty, but one of an operator's operands has a type.
            let is_both_operands = symbol == OPERATOR
                && plain_types.iter().filter(|other| self.last(&other.name) == class).count() == 2;
            let is_needed = |(parameter, form)| {
                plain.binds_only_lvalues
                    || (form == Form::Single
                        || form == Form::Pack && (is_tuple || is_both_operands))
                        && self.stands_only_inside(parameter, class, parameters)
            };
            if self.deduced(arguments, header).any(is_needed) {
                if symbol != OPERATOR && !plain.binds_only_lvalues && !is_tuple {
                    waiver = Some(Key::undeduced(symbol));
                }
                self.need(class, plain.name.qualifier.clone());
            }
        }
        waiver
    }

    /// The template parameters that stand in a list as `T`, `T...` or `T(...)`.
    fn deduced(
        &self,
        arguments: &Range<usize>,
        header: &Range<usize>,
    ) -> impl Iterator<Item = (Symbol, Form)> {
        let mut cursor = Cursor::new(self.tokens, arguments.start);
        std::iter::from_fn(move || cursor.list_item(arguments.end)).filter_map(|argument| {
            let (first, mut rest) =
                (argument.start, self.symbols(argument.start + 1..argument.end));
            let is_plain = self.tokens[first + 1].symbol == OPEN_PAREN
                || rest.all(|symbol| symbol == ELLIPSIS);
            let symbol = self.tokens[first].symbol;
            Some((symbol, is_plain.then(|| self.form_of(symbol, header))??))
        })
    }

    /// `None` if the header declares no such parameter.
    fn form_of(&self, symbol: Symbol, header: &Range<usize>) -> Option<Form> {
        let mut uses = header.clone().filter(|&index| self.tokens[index].symbol == symbol);
        let index = uses.next().filter(|_| is_name(symbol))?;
        match (self.tokens[index - 1].symbol, self.tokens[index + 1].symbol) {
            (ELLIPSIS, COMMA | GREATER) => Some(Form::Pack),
            (before, COMMA | GREATER) if is_word(before) => Some(Form::Single),
            (before, EQUALS) if is_word(before) => Some(Form::Defaulted),
            _ => None,
        }
    }

    /// Whether every use of `parameter` is among the template arguments of `class`.
    fn stands_only_inside(&self, parameter: Symbol, class: Symbol, list: &Range<usize>) -> bool {
        let mut cursor = Cursor::new(self.tokens, list.start);
        while cursor.at < list.end && cursor.peek() != parameter {
            let is_class = cursor.peek() == class
                && (cursor.behind() != SCOPE || self.are_namespaces(&(cursor.at - 2..cursor.at)));
            cursor.at += 1;
            let mut arguments = cursor;
            if is_class && arguments.angles().is_some() {
                cursor = arguments;
            }
        }
        cursor.at >= list.end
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

    /// An operator template over any type is used through the classes of its namespace, and a global one through
    /// any class. One such operator stands for the namespace, and passes the effects of all on to those classes.
    pub(super) fn link_open_operators(&mut self) {
        let mut classes: HashMap<u32, Vec<Key>> = HashMap::new();
        for &(namespace, name) in &self.tags {
            classes.entry(namespace).or_default().push(Key::free(name));
            if namespace != GLOBAL_NAMESPACE {
                classes.entry(GLOBAL_NAMESPACE).or_default().push(Key::free(name));
            }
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
