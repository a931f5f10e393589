//! Walks the namespaces and classes of a translation unit, declaration by declaration.

mod cursor;
mod declaration;

use std::collections::HashMap;
use std::ops::Range;

pub(crate) use cursor::{Cursor, Name};
pub(crate) use declaration::{Declaration, Kind};

use crate::lexer::{Source, Token};
use crate::symbols::*;

pub(crate) const GLOBAL_NAMESPACE: u32 = 0;

/// The class around a member.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    /// Its declaration's number in the order of the walk.
    pub index: u32,
    /// `END` if it has none.
    pub name: Symbol,
    pub outermost_name: Symbol,
    pub is_template: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Scope {
    pub namespace: u32,
    pub is_unnamed: bool,
    pub class: Option<Class>,
    /// The closing brace.
    end: usize,
    /// Where the enclosing scope goes on.
    resume: usize,
}

impl Declaration {
    /// The body of the class that it defines, whose members are declarations of their own.
    pub fn members(&self) -> Option<Range<usize>> {
        self.tag.as_ref().filter(|tag| !tag.is_enum)?.body.clone()
    }
}

/// Visits every declaration in the order in which they start. Every token belongs to exactly one of them, once
/// members are taken out of their class.
pub(crate) fn walk(source: &Source, mut visit: impl FnMut(&Declaration, &Scope)) {
    let end = source.token_count;
    let mut scopes = vec![Scope {
        namespace: GLOBAL_NAMESPACE,
        is_unnamed: false,
        class: None,
        end,
        resume: end,
    }];
    let mut namespaces = HashMap::new();
    let mut cursor = Cursor::new(&source.tokens, 0);
    let mut index = 0;
    while let Some(&scope) = scopes.last() {
        let start = cursor.at;
        if start >= scope.end {
            scopes.pop();
            cursor.at = scope.resume;
            if scope.class.is_some() || scopes.is_empty() {
                continue;
            }
            visit(&Declaration::plain(Kind::Structure, start..cursor.at), &scope);
        } else if let Some((inner, path)) = open_block(&mut cursor, &scope, &mut namespaces) {
            let mut opening = Declaration::plain(Kind::Structure, start..cursor.at);
            opening.namespaces = path;
            visit(&opening, &scope);
            scopes.push(inner);
        } else {
            let declaration = Declaration::parse(cursor, scope.class.map(|class| class.name));
            visit(&declaration, &scope);
            cursor.at = declaration.tokens.end;
            if let Some(members) = declaration.members() {
                let class = Some(class_of(&declaration, index, &scope, &source.tokens));
                scopes.push(Scope { class, end: members.end, resume: cursor.at, ..scope });
                cursor.at = members.start;
            }
        }
        index += 1;
    }
}

fn class_of(declaration: &Declaration, index: u32, scope: &Scope, tokens: &[Token]) -> Class {
    let name = declaration
        .tag
        .as_ref()
        .and_then(|tag| tag.name.as_ref())
        .map_or(END, |name| tokens[name.last].symbol);
    Class {
        index,
        name,
        outermost_name: scope.class.map_or(name, |outer| outer.outermost_name),
        is_template: declaration.template_parameters.is_some()
            || scope.class.is_some_and(|outer| outer.is_template),
    }
}

/// Steps into a namespace or an `extern "C"` block, if one starts here. Also returns the namespace's names.
fn open_block(
    cursor: &mut Cursor,
    scope: &Scope,
    namespaces: &mut HashMap<(u32, Symbol), u32>,
) -> Option<(Scope, Vec<Symbol>)> {
    let mut head = *cursor;
    let mut inner = *scope;
    let mut path = Vec::new();
    match (head.peek(), head.ahead(1)) {
        _ if scope.class.is_some() => return None,
        (EXTERN, STRING) => head.at += 2,
        (NAMESPACE, _) | (INLINE, NAMESPACE) => {
            while matches!(head.peek(), NAMESPACE | INLINE | SCOPE) || is_name(head.peek()) {
                path.extend(Some(head.peek()).filter(|&symbol| is_name(symbol)));
                head.at += 1;
                head.skip_attributes()?;
            }
            if path.is_empty() {
                path.push(END);
                inner.is_unnamed = true;
            }
        }
        _ => return None,
    }
    let body = head.group(OPEN_BRACE)?;
    for &name in &path {
        let next = namespaces.len() as u32 + 1;
        inner.namespace = *namespaces.entry((inner.namespace, name)).or_insert(next);
    }
    cursor.at = body.start;
    Some((Scope { end: body.end, resume: head.at, ..inner }, path))
}
