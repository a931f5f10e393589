//! Reads one declaration far enough to know where it ends and what it declares.

use std::ops::Range;

use super::cursor::{Cursor, Name};
use crate::symbols::*;

#[derive(Clone, Copy, PartialEq, Default)]
pub(crate) enum Kind {
    /// Not understood, or never worth dropping.
    #[default]
    Opaque,
    /// An access label, a lone `;`, or one end of a namespace or linkage block.
    Structure,
    /// A class or enumeration with no declarator.
    Type,
    /// A typedef, alias or concept.
    Alias,
    Using,
    Function,
    Variable,
}

/// The class or enumeration that a declaration's specifiers name with a keyword.
#[derive(Clone, Default)]
pub(crate) struct Tag {
    pub name: Option<Name>,
    pub is_enum: bool,
    pub is_scoped: bool,
    pub bases: Range<usize>,
    pub body: Option<Range<usize>>,
}

#[derive(Clone, Default)]
pub(crate) struct Declaration {
    pub kind: Kind,
    pub tokens: Range<usize>,
    /// One bit for each keyword among the specifiers.
    specifiers: u64,
    /// The innermost template header that has parameters.
    pub template_parameters: Option<Range<usize>>,
    /// `template` with no header.
    pub is_instantiation: bool,
    pub tag: Option<Tag>,
    /// The type, if it is given by name.
    pub type_name: Option<Name>,
    pub name: Option<Name>,
    /// The names of the declarators after the first.
    pub more_names: Vec<usize>,
    /// The namespaces that it opens.
    pub namespaces: Vec<Symbol>,
    pub is_indirect: bool,
    pub parameters: Range<usize>,
    /// Something after the parentheses proves that they hold parameters and not an initialiser.
    pub has_function_suffix: bool,
    /// A function's body or a variable's initialiser.
    pub code: Option<Range<usize>>,
}

impl Declaration {
    pub fn has(&self, specifier: Symbol) -> bool {
        self.specifiers & 1 << (specifier - ACCESS) != 0
    }

    /// The first declarator's name, or else the class's.
    pub fn declared_name(&self) -> Option<&Name> {
        self.name.as_ref().or(self.tag.as_ref().and_then(|tag| tag.name.as_ref()))
    }

    /// A constructor, destructor, conversion or deduction guide.
    pub fn is_untyped_function(&self) -> bool {
        let is_typed = [BASIC_TYPE, VOID, AUTO, DECLTYPE, CLASS, ENUM]
            .iter()
            .any(|&keyword| self.has(keyword));
        self.kind == Kind::Function && !is_typed && self.type_name.is_none()
    }

    pub fn plain(kind: Kind, tokens: Range<usize>) -> Self {
        Self { kind, tokens, ..Self::default() }
    }

    /// Reads the declaration at `cursor`, inside the class called `class` if there is one.
    pub fn parse(cursor: Cursor, class: Option<Symbol>) -> Self {
        let mut parser = Parser { cursor, class, found: Self::default() };
        match parser.declaration() {
            Some(kind) => Self { kind, tokens: cursor.at..parser.cursor.at, ..parser.found },
            None => Self::plain(Kind::Opaque, cursor.at..end_of_unknown(cursor, parser.cursor.at)),
        }
    }
}

/// Ends too late rather than too early: whatever is swallowed merely stays.
fn end_of_unknown(mut cursor: Cursor, read_up_to: usize) -> usize {
    while cursor.step().is_some() {
        let starts_next = matches!(cursor.peek(), TEMPLATE | NAMESPACE | ACCESS | BOUND_PRAGMA);
        if cursor.at >= read_up_to
            && (cursor.behind() == SEMICOLON || cursor.behind() == CLOSE_BRACE && starts_next)
        {
            break;
        }
    }
    cursor.at
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    class: Option<Symbol>,
    found: Declaration,
}

impl Parser<'_> {
    fn declaration(&mut self) -> Option<Kind> {
        if self.cursor.eat(SEMICOLON) {
            return Some(Kind::Structure);
        }
        if self.cursor.eat(ACCESS) {
            return self.cursor.expect(COLON).map(|()| Kind::Structure);
        }
        self.specifiers()?;
        if self.cursor.eat(USING) || self.cursor.eat(CONCEPT) {
            return self.using();
        }
        if self.found.tag.is_some() && self.cursor.eat(SEMICOLON) {
            return Some(Kind::Type);
        }
        self.found.name = Some(self.declarator()?);
        self.cursor.skip_attributes()?;
        if self.cursor.peek() == OPEN_PAREN
            && !self.found.has(TYPEDEF)
            && !self.is_pointer_in_parentheses()
        {
            return self.function().map(|()| Kind::Function);
        }
        self.other_declarators()?;
        Some(if self.found.has(TYPEDEF) { Kind::Alias } else { Kind::Variable })
    }

    fn is_pointer_in_parentheses(&self) -> bool {
        let symbol = |index: usize| self.cursor.tokens[index].symbol;
        let name = self.found.name.as_ref();
        name.is_some_and(|name| {
            symbol(name.end) == CLOSE_PAREN && symbol(name.qualifier.start - 1) != OPEN_PAREN
        })
    }

    fn specifiers(&mut self) -> Option<()> {
        let mut has_type = false;
        loop {
            self.cursor.skip_attributes()?;
            let symbol = self.cursor.peek();
            match symbol {
                TEMPLATE => self.template_header()?,
                CLASS | ENUM if !has_type => self.found.tag = Some(self.tag()?),
                EXTERN => {
                    self.cursor.at += 1;
                    self.cursor.eat(STRING);
                }
                EXPLICIT | DECLTYPE => {
                    self.cursor.at += 1;
                    self.cursor.group(OPEN_PAREN);
                }
                AUTO | BASIC_TYPE | VOID | CONST | CONSTEXPR | FRIEND | INLINE | QUALIFIER
                | STATIC | TYPEDEF | TYPENAME | VIRTUAL => self.cursor.at += 1,
                _ if !has_type && (symbol == SCOPE || is_name(symbol)) => {
                    let mut after = self.cursor;
                    let name = after.name()?;
                    if after.peek() == OPEN_PAREN && self.needs_no_type(&name, after) {
                        return Some(());
                    }
                    (self.cursor, self.found.type_name, has_type) = (after, Some(name), true);
                    continue;
                }
                _ => return Some(()),
            }
            has_type |= matches!(symbol, CLASS | ENUM | DECLTYPE | AUTO | BASIC_TYPE | VOID);
            self.found.specifiers |= 1 << (symbol - ACCESS);
        }
    }

    /// Recognises constructors, destructors, conversions and deduction guides.
    fn needs_no_type(&self, name: &Name, mut parameters: Cursor) -> bool {
        let last = self.cursor.tokens[name.last].symbol;
        let repeats_qualifier =
            || self.cursor.tokens[name.qualifier.clone()].iter().any(|token| token.symbol == last);
        !is_name(last)
            || (self.class == Some(last) && !matches!(parameters.ahead(1), STAR | AMPERSAND))
            || repeats_qualifier()
            || (parameters.step().is_some() && parameters.peek() == ARROW)
    }

    fn template_header(&mut self) -> Option<()> {
        self.cursor.at += 1;
        if self.cursor.peek() != LESS {
            self.found.is_instantiation = true;
            return Some(());
        }
        let parameters = self.cursor.angles()?;
        if !parameters.is_empty() {
            self.found.template_parameters = Some(parameters);
        }
        if self.cursor.eat(REQUIRES) { self.cursor.constraints() } else { Some(()) }
    }

    fn tag(&mut self) -> Option<Tag> {
        let cursor = &mut self.cursor;
        let is_enum = cursor.eat(ENUM);
        let mut tag = Tag { is_enum, is_scoped: cursor.eat(CLASS) && is_enum, ..Tag::default() };
        cursor.skip_attributes()?;
        if cursor.peek() == SCOPE || is_name(cursor.peek()) {
            tag.name = Some(cursor.name()?);
        }
        cursor.eat(OVERRIDE);
        if cursor.eat(COLON) {
            let start = cursor.at;
            while !matches!(cursor.peek(), OPEN_BRACE | SEMICOLON) {
                if cursor.peek() == LESS { _ = cursor.angles()? } else { cursor.step()? }
            }
            tag.bases = start..cursor.at;
        }
        tag.body = cursor.group(OPEN_BRACE);
        Some(tag)
    }

    fn using(&mut self) -> Option<Kind> {
        self.cursor.eat(TYPENAME);
        self.found.name = Some(self.cursor.name()?);
        if self.cursor.eat(SEMICOLON) {
            return Some(Kind::Using);
        }
        self.cursor.skip_attributes()?;
        self.cursor.expect(EQUALS)?;
        let mut target = self.cursor;
        self.found.type_name = target.name().filter(|_| target.peek() == SEMICOLON);
        while !self.cursor.eat(SEMICOLON) {
            // An alias that defines a type declares more than its own name.
            if matches!(self.cursor.peek(), CLASS | ENUM) {
                return None;
            }
            self.cursor.step()?;
        }
        Some(Kind::Alias)
    }

    /// Reads up to the end of a declarator's name, through at most one pair of parentheses.
    fn declarator(&mut self) -> Option<Name> {
        self.pointers()?;
        if !self.cursor.eat(OPEN_PAREN) {
            return self.cursor.name();
        }
        let name = self.pointers().and_then(|()| self.cursor.name());
        name.filter(|_| self.cursor.eat(CLOSE_PAREN))
    }

    fn pointers(&mut self) -> Option<()> {
        while matches!(self.cursor.peek(), STAR | AMPERSAND | CONST | QUALIFIER) {
            self.found.is_indirect = true;
            self.cursor.at += 1;
            self.cursor.skip_attributes()?;
        }
        Some(())
    }

    fn function(&mut self) -> Option<()> {
        let cursor = &mut self.cursor;
        self.found.parameters = cursor.group(OPEN_PAREN)?;
        let mut in_return_type = false;
        loop {
            cursor.skip_attributes()?;
            match cursor.peek() {
                SEMICOLON => return cursor.step(),
                COLON | OPEN_BRACE => return self.function_body(),
                EQUALS
                    if matches!(
                        (cursor.ahead(1), cursor.ahead(2)),
                        (NUMBER | OTHER_KEYWORD, SEMICOLON)
                    ) =>
                {
                    cursor.at += 2
                }
                REQUIRES => cursor.step().and_then(|()| cursor.constraints())?,
                ASM => {
                    cursor.at += 1;
                    cursor.group(OPEN_PAREN)?;
                    continue;
                }
                OVERRIDE => {
                    self.found.specifiers |= 1 << (VIRTUAL - ACCESS);
                    cursor.at += 1;
                }
                ARROW => in_return_type = cursor.eat(ARROW),
                LESS if in_return_type => _ = cursor.angles()?,
                COMMA | EQUALS | OTHER_KEYWORD | CLASS | ENUM | TEMPLATE
                    if cursor.behind() != SCOPE =>
                {
                    return None;
                }
                CONST | QUALIFIER | AMPERSAND | NOEXCEPT => cursor.at += 1,
                OPEN_PAREN if cursor.behind() == NOEXCEPT => cursor.step()?,
                _ if in_return_type => cursor.step()?,
                _ => return None,
            }
            self.found.has_function_suffix = true;
        }
    }

    fn function_body(&mut self) -> Option<()> {
        let cursor = &mut self.cursor;
        let start = cursor.at;
        while cursor.eat(COLON) || cursor.eat(COMMA) {
            cursor.name()?;
            cursor.group(OPEN_PAREN).or_else(|| cursor.group(OPEN_BRACE))?;
            cursor.eat(ELLIPSIS);
        }
        cursor.group(OPEN_BRACE)?;
        self.found.code = Some(start..cursor.at);
        self.found.has_function_suffix = true;
        Some(())
    }

    fn other_declarators(&mut self) -> Option<()> {
        loop {
            self.cursor.skip_attributes()?;
            match self.cursor.peek() {
                SEMICOLON => return self.cursor.step(),
                EQUALS | OPEN_BRACE | COLON => self.initialiser()?,
                OPEN_PAREN | OPEN_BRACKET if self.found.has(TYPEDEF) => self.cursor.step()?,
                OPEN_PAREN if self.class.is_some() => self.cursor.step()?,
                OPEN_BRACKET | NOEXCEPT => self.cursor.step()?,
                COMMA => {
                    self.cursor.at += 1;
                    let name = self.declarator()?;
                    self.found.more_names.push(name.last);
                }
                _ => return None,
            }
        }
    }

    fn initialiser(&mut self) -> Option<()> {
        let start = self.cursor.at;
        while self.cursor.peek() != SEMICOLON {
            // Only a template is sure to have one declarator; elsewhere a comma may start another.
            if self.cursor.peek() == COMMA && self.found.template_parameters.is_none() {
                return None;
            }
            self.cursor.step()?;
        }
        self.found.code = Some(start..self.cursor.at);
        Some(())
    }
}
