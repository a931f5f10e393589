//! Lists the names under which a declaration can be found.

use std::ops::Range;

use super::{Builder, Denotes};
use crate::graph::{Key, Node, Span};
use crate::symbols::*;
use crate::syntax::{Cursor, Declaration, GLOBAL_NAMESPACE, Kind, Name, Scope};

impl Builder<'_> {
    pub(super) fn add_names(&mut self, declaration: &Declaration, scope: &Scope, node: &mut Node) {
        let first = self.graph.names.len();
        if declaration.kind == Kind::Opaque {
            self.add_possible_names(declaration.tokens.clone());
        }
        self.add_tag_names(declaration, scope, node);
        if let Some(name) = &declaration.name {
            self.add_declarator_name(declaration, scope, name);
        }
        for &index in &declaration.more_names {
            self.declare(self.tokens[index].symbol, scope, Denotes::Anything);
        }
        let is_named = self.graph.names.len() > first;
        if let Some(class) = scope.class.filter(|_| is_named) {
            self.graph.names.extend([Key::whole(class.name), Key::whole(class.outermost_name)]);
        }
        node.is_pinned |= !is_named && scope.class.is_some();
        node.names = Span::new(first, self.graph.names.len());
        if !declaration.has(FRIEND) && self.introduces_tag(declaration, scope, node) {
            node.is_root = true;
        }
    }

    /// What is not understood stays anyway, but may be a template that unused code instantiates.
    fn add_possible_names(&mut self, tokens: Range<usize>) {
        let mut cursor = Cursor::new(self.tokens, tokens.start);
        while cursor.at < tokens.end {
            if is_name(cursor.peek())
                && matches!(cursor.ahead(1), OPEN_PAREN | OPEN_BRACE | COLON | LESS | EQUALS)
            {
                self.graph.names.extend([Key::free(cursor.peek()), Key::member(cursor.peek())]);
            }
            if cursor.step().is_none() {
                return;
            }
        }
    }

    fn add_tag_names(&mut self, declaration: &Declaration, scope: &Scope, node: &mut Node) {
        let Some(tag) = declaration
            .tag
            .as_ref()
            .filter(|tag| tag.body.is_some() || declaration.kind == Kind::Type)
        else {
            return;
        };
        match &tag.name {
            Some(name) if declaration.has(FRIEND) => self.add_both(self.last(name)),
            Some(name) if !name.qualifier.is_empty() => self.add_both(self.last(name)),
            Some(name) => {
                let symbol = self.last(name);
                self.declare(symbol, scope, Denotes::Tag(symbol));
                if scope.class.is_none() {
                    self.tags.insert((scope.namespace, symbol));
                }
            }
            // Unnamed types are numbered within their scope, and the numbers are part of mangled names.
            None => node.is_pinned |= !self.names_its_tag(declaration) || scope.class.is_some(),
        }
        if let Some(body) = tag.body.clone().filter(|_| tag.is_enum && !tag.is_scoped) {
            let is_outside = tag.name.as_ref().is_some_and(|name| !name.qualifier.is_empty());
            for index in body {
                let symbol = self.tokens[index].symbol;
                if is_name(symbol) && matches!(self.tokens[index - 1].symbol, OPEN_BRACE | COMMA) {
                    self.declare(symbol, scope, Denotes::Anything);
                    self.graph.names.extend(is_outside.then_some(Key::member(symbol)));
                }
            }
        }
    }

    /// `typedef struct {} S;` gives the class a name, and `typedef struct {} *P;` does not.
    fn names_its_tag(&self, declaration: &Declaration) -> bool {
        let is_plain = |name: &Name| {
            (!declaration.is_indirect || self.tokens[name.last - 1].symbol == CLOSE_BRACE)
                && !matches!(self.tokens[name.end].symbol, OPEN_BRACKET | OPEN_PAREN | CLOSE_PAREN)
        };
        declaration.kind == Kind::Alias && declaration.name.as_ref().is_some_and(is_plain)
    }

    fn add_declarator_name(&mut self, declaration: &Declaration, scope: &Scope, name: &Name) {
        let symbol = self.last(name);
        if symbol == OPERATOR {
            let literal = self.tokens[name.last + 1];
            if literal.symbol == STRING && is_name(literal.link) {
                self.graph.names.push(Key::suffix(literal.link));
            }
            return;
        }
        let is_special = declaration.is_untyped_function();
        if !is_name(symbol) || is_special && (scope.class.is_some() || !name.qualifier.is_empty()) {
            return;
        }
        if declaration.kind == Kind::Using || is_special {
            // Neither a using-declaration nor a deduction guide changes what the spelling stands for.
            self.graph.names.push(if scope.class.is_some() {
                Key::member(symbol)
            } else {
                Key::free(symbol)
            });
        } else if declaration.has(FRIEND) || !name.qualifier.is_empty() {
            self.add_both(symbol);
        } else {
            self.declare(symbol, scope, self.denoted_by(declaration, symbol));
        }
    }

    fn denoted_by(&self, declaration: &Declaration, own_name: Symbol) -> Denotes {
        if declaration.kind != Kind::Alias {
            return Denotes::Anything;
        }
        let target = declaration
            .type_name
            .as_ref()
            .or(declaration.tag.as_ref().and_then(|tag| tag.name.as_ref()));
        // `pmr::vector` is a `std::vector`, as is true of every standard container.
        let is_namesake =
            |name: &Name| self.last(name) == own_name && self.are_namespaces(&name.qualifier);
        if declaration.type_name.as_ref().is_some_and(is_namesake)
            && self.facts[own_name as usize].denotes == Denotes::Tag(own_name)
        {
            return Denotes::Tag(own_name);
        }
        match target
            .filter(|name| name.qualifier.is_empty() && declaration.template_parameters.is_none())
        {
            Some(name)
                if matches!(self.facts[self.last(name) as usize].denotes, Denotes::Tag(_)) =>
            {
                self.facts[self.last(name) as usize].denotes
            }
            _ => Denotes::OtherType,
        }
    }

    fn add_both(&mut self, symbol: Symbol) {
        self.graph.names.extend([Key::free(symbol), Key::member(symbol)]);
    }

    fn declare(&mut self, symbol: Symbol, scope: &Scope, denotes: Denotes) {
        if scope.class.is_some() {
            return self.graph.names.push(Key::member(symbol));
        }
        self.graph.names.push(Key::free(symbol));
        let known = &mut self.facts[symbol as usize].denotes;
        *known = match (*known, denotes) {
            (Denotes::Nothing, new) => new,
            (old, new) if old == new => old,
            (Denotes::Anything, _) | (_, Denotes::Anything) => Denotes::Anything,
            _ => Denotes::OtherType,
        };
    }

    /// Whether it is the first to say `struct S`, in passing: that declares `S` in the namespace, and a later
    /// mention in some inner scope would otherwise declare a different type.
    fn introduces_tag(&mut self, declaration: &Declaration, scope: &Scope, node: &Node) -> bool {
        if declaration.kind == Kind::Opaque {
            return false;
        }
        let own = declaration
            .tag
            .as_ref()
            .filter(|tag| tag.body.is_some() || declaration.kind == Kind::Type);
        let own = own.and_then(|tag| tag.name.as_ref()).map(|name| name.last);
        let start = declaration
            .template_parameters
            .as_ref()
            .map_or(declaration.tokens.start, |header| header.end);
        let end = declaration
            .code
            .as_ref()
            .map_or(usize::MAX, |code| code.start)
            .min(node.tokens[0].range().end);
        let mut introduces = false;
        for index in (start..end).filter(|&index| self.tokens[index].symbol == CLASS) {
            let symbol = self.tokens[index + 1].symbol;
            let is_plain =
                is_name(symbol) && !matches!(self.tokens[index + 2].symbol, SCOPE | LESS);
            if is_plain
                && own != Some(index + 1)
                && !self.tags.contains(&(GLOBAL_NAMESPACE, symbol))
            {
                introduces |= self.tags.insert((scope.namespace, symbol));
            }
        }
        introduces
    }
}
