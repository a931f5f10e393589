//! Lists the names that a declaration mentions, and reads its attributes on the way.

use std::ops::Range;

use super::{Builder, Denotes};
use crate::graph::{Key, Node, Span};
use crate::lexer::TAKES_BRACES;
use crate::symbols::*;
use crate::syntax::{Cursor, Declaration, Kind, Scope};
use crate::vocabulary::Attribute;

#[derive(Default)]
pub(super) struct Marks {
    pub is_host: bool,
    pub is_device: bool,
    /// An attribute may make the compiler emit something.
    pub may_emit: bool,
    /// A kernel, or a `__constant__` or `__managed__` variable.
    pub is_device_symbol: bool,
    pub has_unknown_pragma: bool,
    /// Outside its code, it looks inside a type or at an expression.
    pub inspects_types: bool,
    pub mentions_watched: bool,
    /// A template's argument is a class that is not defined yet.
    pub passes_incomplete_class: bool,
    /// A lambda outside any function's body, which is numbered among its neighbours.
    pub has_open_lambda: bool,
    pub has_static_local: bool,
    pub has_extern_local: bool,
}

struct Scan {
    marks: Marks,
    /// An unqualified name may be a member.
    sees_members: bool,
    in_code: bool,
    /// `operator` outside its code may refer to, or declare, a function of some namespace.
    may_name_operators: bool,
    in_function_body: bool,
    has_device_local: bool,
    /// The declared name, where that does not count as a mention of the namespace-scope name.
    own_name: usize,
    /// The function's parameters, whose names hide others from there on.
    parameters: Range<usize>,
    /// The end of the brackets that the scan is in, within the parameters.
    nested_until: usize,
}

impl Builder<'_> {
    pub(super) fn add_mentions(
        &mut self,
        declaration: &Declaration,
        scope: &Scope,
        node: &mut Node,
    ) -> Marks {
        let is_qualified =
            declaration.declared_name().is_some_and(|name| !name.qualifier.is_empty());
        let is_member =
            scope.class.is_some() && !declaration.has(FRIEND) && declaration.kind != Kind::Using;
        let is_quiet = is_member || self.is_library_call(declaration, scope);
        let mut scan = Scan {
            marks: Marks::default(),
            sees_members: scope.class.is_some() || is_qualified || declaration.kind == Kind::Opaque,
            in_code: false,
            may_name_operators: scope.class.is_none()
                && matches!(declaration.kind, Kind::Using | Kind::Opaque),
            nested_until: 0,
            parameters: if self.is_surely_function(declaration) || scope.class.is_some() {
                declaration.parameters.clone()
            } else {
                0..0
            },
            has_device_local: false,
            in_function_body: false,
            own_name: declaration
                .name
                .as_ref()
                .filter(|_| is_quiet)
                .map_or(usize::MAX, |name| name.last),
        };
        let first = self.graph.mentions.len();
        let [head, tail] = node.tokens.map(Span::range);
        let code =
            declaration.code.clone().unwrap_or(declaration.tokens.end..declaration.tokens.end);
        self.scan(head.start..head.end.min(code.start), &mut scan);
        self.scan(tail.start..code.start, &mut scan);
        node.declared = (self.graph.mentions.len() - first) as u32;
        scan.in_code = true;
        scan.in_function_body = declaration.kind == Kind::Function;
        self.scan(code.start..declaration.tokens.end, &mut scan);
        if declaration.kind == Kind::Opaque
            || declaration.is_instantiation && !declaration.has(EXTERN)
        {
            self.mention_all_members(head);
        }
        // The nested class may be defined outside, where an explicit instantiation reaches it too.
        if let Some(tag) = declaration.tag.as_ref().filter(|_| declaration.kind == Kind::Type)
            && let (Some(name), None) = (&tag.name, &tag.body)
            && is_member
            && node.is_template
        {
            self.mention(Key::whole(self.last(name)));
        }
        node.mentions = Span::new(first, self.graph.mentions.len());
        let code_is_exposed =
            node.is_template || declaration.has(AUTO) || declaration.kind != Kind::Function;
        node.exposed =
            if code_is_exposed { node.mentions.range().len() as u32 } else { node.declared };
        scan.marks.may_emit |= scan.has_device_local && scan.marks.has_static_local;
        scan.marks
    }

    /// A C library function that the compiler may call by itself. It stays, but its C++ overloads need not.
    pub(super) fn is_library_call(&self, declaration: &Declaration, scope: &Scope) -> bool {
        let is_listed = |name| self.meanings[self.last(name) as usize].is_library_call;
        declaration.kind == Kind::Function
            && declaration
                .name
                .as_ref()
                .is_some_and(|name| is_listed(name) && name.qualifier.is_empty())
            && (declaration.code.is_none() || declaration.has(EXTERN))
            && !declaration.has(STATIC)
            && !declaration.has(CONSTEXPR)
            && scope.class.is_none()
            && declaration.template_parameters.is_none()
            && !self.is_users(&declaration.tokens)
    }

    /// An explicit instantiation emits every member of its class.
    fn mention_all_members(&mut self, tokens: Range<usize>) {
        let mut cursor = Cursor::new(self.tokens, tokens.start);
        let mut is_instantiation = false;
        while cursor.at < tokens.end {
            is_instantiation |=
                cursor.peek() == TEMPLATE && cursor.ahead(1) != LESS && cursor.behind() != SCOPE;
            if is_instantiation && is_name(cursor.peek()) {
                self.mention(Key::whole(cursor.peek()));
            }
            cursor.at += 1;
        }
    }

    fn scan(&mut self, range: Range<usize>, scan: &mut Scan) {
        let mut cursor = Cursor::new(self.tokens, range.start);
        while cursor.at < range.end {
            match cursor.peek() {
                FIRST_NAME.. => self.name(cursor, scan),
                NUMBER | STRING if is_name(self.tokens[cursor.at].link) => {
                    self.mention(Key::suffix(self.tokens[cursor.at].link));
                }
                ATTRIBUTE if cursor.ahead(1) == OPEN_PAREN && cursor.ahead(2) == OPEN_PAREN => {
                    cursor.at = self.attributes(cursor.at + 3, scan);
                }
                OPEN_BRACKET if cursor.ahead(1) == OPEN_BRACKET => {
                    cursor.at = self.attributes(cursor.at + 2, scan)
                }
                OPEN_BRACKET if matches!(cursor.behind(), AUTO | AMPERSAND | CONST | QUALIFIER) => {
                    self.mention(Key::BINDING);
                }
                OPEN_BRACKET if !scan.in_function_body && starts_lambda(cursor) => {
                    scan.marks.has_open_lambda = true
                }
                AUTO if matches!(cursor.ahead(1), ATTRIBUTE | OPEN_BRACKET) => {
                    self.mention(Key::BINDING)
                }
                OPEN_PAREN | OPEN_BRACKET | OPEN_BRACE if scan.parameters.contains(&cursor.at) => {
                    scan.nested_until = scan.nested_until.max(self.tokens[cursor.at].link as usize);
                }
                // In a default argument, `a * b,` need not be a declaration.
                EQUALS if scan.parameters.contains(&cursor.at) => scan.parameters.end = cursor.at,
                LESS if scan.parameters.contains(&cursor.at) && cursor.at >= scan.nested_until => {
                    let mut arguments = cursor;
                    scan.nested_until = arguments.angles().map_or(usize::MAX, |list| list.end);
                }
                // A local class can name the members of its bases.
                CLASS if scan.in_code => scan.sees_members = true,
                STATIC if scan.in_code => scan.marks.has_static_local = true,
                EXTERN if scan.in_code => scan.marks.has_extern_local = true,
                OPERATOR
                    if scan.may_name_operators
                        || scan.in_code && !matches!(cursor.behind(), DOT | ARROW) =>
                {
                    self.note_operator_use(cursor.at)
                }
                UNKNOWN_PRAGMA => scan.marks.has_unknown_pragma = true,
                DECLTYPE | SIZEOF if !scan.in_code => scan.marks.inspects_types = true,
                AMPERSAND if !scan.in_code => {
                    scan.marks.inspects_types |= matches!(cursor.behind(), LESS | COMMA)
                }
                SCOPE if !scan.in_code => scan.marks.inspects_types |= cursor.behind() == GREATER,
                _ => {}
            }
            cursor.at += 1;
        }
    }

    #[inline]
    fn name(&mut self, cursor: Cursor, scan: &mut Scan) {
        let (name, before) = (cursor.peek(), cursor.behind());
        let stamp = self.graph.nodes.len() as u32 + 1;
        if scan.parameters.contains(&cursor.at) && self.declares_parameter(cursor, scan) {
            self.parameter_of[name as usize] = stamp;
        }
        let is_unqualified = !matches!(before, DOT | ARROW | SCOPE | TEMPLATE | CLASS | ENUM)
            && cursor.ahead(1) != SCOPE;
        if self.parameter_of[name as usize] == stamp && is_unqualified {
            return;
        }
        if cursor.ahead(1) == LESS
            || (before, cursor.ahead(1)) == (OPEN_PAREN, CLOSE_PAREN)
            || self.tokens[cursor.at].link == TAKES_BRACES
        {
            self.mention(Key::undeduced(name));
        }
        self.note_inspection(cursor, scan);
        if cursor.at == scan.own_name {
            return self.mention(Key::member(name));
        }
        if scan.sees_members || matches!(before, DOT | ARROW | SCOPE | TEMPLATE | TILDE) {
            self.mention(Key::member(name));
        }
        // `->` may also start a return type, and `x.Base<T>::f` looks `Base` up outside the class.
        let is_access =
            before == DOT || before == ARROW && cursor.ahead(1) == OPEN_PAREN && scan.in_code;
        if is_access && !matches!(cursor.ahead(1), SCOPE | LESS) {
            return;
        }
        self.mention(Key::free(name));
        scan.marks.mentions_watched |= self.facts[name as usize].is_watched;
        if let Some(function) = self.meanings[name as usize].library_form {
            self.mention(Key::free(function.get()));
        }
        if before == STRING {
            self.mention(Key::suffix(name));
        }
    }

    /// The ways in which a name alone can instantiate something.
    #[inline]
    fn note_inspection(&self, cursor: Cursor, scan: &mut Scan) {
        let (facts, after) = (self.facts[cursor.peek() as usize], cursor.ahead(1));
        let is_argument = matches!(cursor.behind(), LESS | COMMA | SCOPE)
            && matches!(after, GREATER | COMMA | LESS);
        scan.marks.passes_incomplete_class |= is_argument && facts.is_incomplete;
        scan.marks.inspects_types |= !scan.in_code
            && (is_argument && facts.is_addressable
                || after == LESS && facts.inspects_when_named
                || after == SCOPE && facts.denotes != Denotes::Nothing);
    }

    /// Recognises the name in `int x`, `T x` and `T* x`, directly inside the function's own parentheses.
    fn declares_parameter(&self, cursor: Cursor, scan: &Scan) -> bool {
        let follows_type = matches!(cursor.behind(), BASIC_TYPE | STAR | AMPERSAND | FIRST_NAME..);
        follows_type
            && matches!(cursor.ahead(1), COMMA | CLOSE_PAREN)
            && cursor.at >= scan.nested_until
    }

    /// Reads an attribute list, and returns the index of its closing bracket.
    fn attributes(&mut self, start: usize, scan: &mut Scan) -> usize {
        let mut cursor = Cursor::new(self.tokens, start);
        loop {
            let at = cursor.at;
            if is_name(cursor.peek()) {
                let marks = &mut scan.marks;
                match (self.meanings[cursor.peek() as usize].attribute, scan.in_code) {
                    (Attribute::Host, false) => marks.is_host = true,
                    (Attribute::Device, false) => marks.is_device = true,
                    (Attribute::Device, true) => scan.has_device_local = true,
                    (Attribute::DeviceSymbol, false) => {
                        (marks.may_emit, marks.is_device_symbol) = (true, true)
                    }
                    (Attribute::Emitting | Attribute::DeviceSymbol, _)
                    | (Attribute::Unknown, false) => marks.may_emit = true,
                    _ => {}
                }
            }
            if cursor.step().is_none() {
                return at;
            }
            for argument in
                self.tokens[at + 1..cursor.at].iter().filter(|token| is_name(token.symbol))
            {
                self.mention(Key::free(argument.symbol));
                self.mention(Key::member(argument.symbol));
            }
        }
    }

    #[inline]
    fn mention(&mut self, key: Key) {
        let stamp = self.graph.nodes.len() as u32 + 1;
        if std::mem::replace(&mut self.last_mention[key.index()], stamp) != stamp {
            self.graph.mentions.push(key);
        }
    }
}

/// A subscript or an array's bound follows a word or a closing bracket.
fn starts_lambda(cursor: Cursor) -> bool {
    let before = cursor.behind();
    let after_captures = cursor.tokens[cursor.tokens[cursor.at].link as usize + 1].symbol;
    !is_word(before)
        && !matches!(before, CLOSE_PAREN | CLOSE_BRACKET | GREATER | STAR | STRING | ELLIPSIS)
        && matches!(after_captures, OPEN_PAREN | OPEN_BRACE | LESS)
}
