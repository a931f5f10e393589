//! Turns each declaration into a node: what it declares, what it mentions, and when it must stay.

mod hiding;
mod mentions;
mod names;
mod needs;
mod roots;

use std::collections::HashSet;
use std::ops::Range;

use crate::graph::{Graph, Key, Node, Span};
use crate::lexer::{Source, Token};
use crate::symbols::*;
use crate::syntax::{self, Declaration, Kind, Name, Scope};
use crate::vocabulary::{self, Meaning};
use crate::{Options, Pass};
use mentions::Marks;

/// What all the namespace-scope declarations of one spelling have in common.
#[derive(Clone, Copy, PartialEq, Default)]
enum Denotes {
    #[default]
    Nothing,
    /// The class, class template or enumeration of this name, perhaps through a typedef.
    Tag(Symbol),
    OtherType,
    Anything,
}

/// What the declarations so far have shown about a spelling.
#[derive(Clone, Copy, Default)]
struct Facts {
    denotes: Denotes,
    is_namespace: bool,
    is_polymorphic: bool,
    is_extern_variable: bool,
    is_constant_member: bool,
    /// A function or static variable, which is instantiated by being a template's argument.
    is_addressable: bool,
    /// A template that instantiates something as soon as it is given arguments.
    inspects_when_named: bool,
    /// A class that is declared, and not yet defined.
    is_incomplete: bool,
    /// The compiler takes note of any reference to it, even from unused code.
    is_watched: bool,
}

struct Builder<'a> {
    source: &'a Source<'a>,
    tokens: &'a [Token],
    pass: Pass,
    emits_unused_constants: bool,
    meanings: Vec<Meaning>,
    facts: Vec<Facts>,
    graph: Graph,
    /// The last node that mentioned each key, plus one.
    last_mention: Vec<u32>,
    /// The last node that had a parameter of each name, plus one.
    parameter_of: Vec<u32>,
    /// The runs of tokens that come from the user's files, in order.
    users_tokens: Vec<Range<usize>>,
    /// Classes and enumerations, by namespace.
    tags: HashSet<(u32, Symbol)>,
    overloads: hiding::Overloads,
    candidates: Vec<needs::Candidate>,
    /// Operator templates at namespace scope, and their namespaces.
    operators: Vec<(u32, u32)>,
}

pub(crate) fn build(source: &Source, options: &Options) -> Graph {
    let key_count = Key::count(source.symbols.count());
    let mut builder = Builder {
        source,
        tokens: &source.tokens,
        pass: options.pass,
        emits_unused_constants: options.emits_unused_constants,
        meanings: vocabulary::meanings(&source.symbols, options),
        facts: vec![Facts::default(); source.symbols.count()],
        graph: Graph {
            key_count,
            nodes: Vec::with_capacity(source.token_count / 16),
            mentions: Vec::with_capacity(source.token_count / 2),
            ..Graph::default()
        },
        last_mention: vec![0; key_count],
        parameter_of: vec![0; source.symbols.count()],
        users_tokens: users_tokens(source),
        tags: HashSet::new(),
        overloads: hiding::Overloads::default(),
        candidates: Vec::new(),
        operators: Vec::new(),
    };
    syntax::walk(source, |declaration, scope| builder.add(declaration, scope));
    builder.resolve_needs();
    builder.keep_hiding_overloads();
    builder.link_open_operators();
    builder.add_implicit_names();
    builder.graph
}

fn users_tokens(source: &Source) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (index, line) in source.lines.iter().enumerate() {
        if source.files[line.place.file as usize].library {
            continue;
        }
        let start = line.first_token as usize;
        let end = source
            .lines
            .get(index + 1)
            .map_or(source.token_count, |next| next.first_token as usize);
        match runs.last_mut() {
            Some(run) if run.end == start => run.end = end,
            _ if start < end => runs.push(start..end),
            _ => {}
        }
    }
    runs
}

impl Builder<'_> {
    fn add(&mut self, declaration: &Declaration, scope: &Scope) {
        let Range { start, end } = declaration.tokens;
        let members = declaration.members().unwrap_or(end..end);
        let mut node = Node {
            tokens: [Span::new(start, members.start), Span::new(members.end, end)],
            class: scope.class.map(|class| class.index),
            is_template: declaration.template_parameters.is_some()
                || scope.class.is_some_and(|c| c.is_template),
            ..Node::default()
        };
        for &name in &declaration.namespaces {
            self.facts[name as usize].is_namespace = true;
        }
        let marks = self.add_mentions(declaration, scope, &mut node);
        self.add_names(declaration, scope, &mut node);
        self.add_needs(declaration, scope, &mut node);
        self.judge(declaration, scope, &marks, &mut node);
        self.note_facts(declaration, scope, &marks);
        let is_users = self.is_users(&declaration.tokens);
        node.is_root |= is_users || marks.mentions_watched;
        if self.is_watched(declaration, scope, &marks, is_users)
            && let Some(name) = &declaration.name
        {
            for index in declaration.more_names.iter().chain([&name.last]) {
                self.facts[self.tokens[*index].symbol as usize].is_watched = true;
            }
        }
        self.graph.nodes.push(node);
    }

    fn note_facts(&mut self, declaration: &Declaration, scope: &Scope, marks: &Marks) {
        let Some(name) = declaration.declared_name() else { return };
        let facts = &mut self.facts[self.tokens[name.last].symbol as usize];
        let is_template = declaration.template_parameters.is_some();
        match declaration.kind {
            Kind::Function => facts.is_addressable |= !declaration.is_untyped_function(),
            Kind::Variable => {
                let is_constant = declaration.has(CONSTEXPR) || declaration.has(CONST);
                facts.is_addressable |=
                    declaration.has(STATIC) && !(is_constant && declaration.code.is_some());
                facts.inspects_when_named |= is_template;
            }
            Kind::Alias | Kind::Type => {
                facts.inspects_when_named |= is_template && marks.inspects_types
            }
            _ => {}
        }
        if let Some(tag) =
            declaration.tag.as_ref().filter(|_| scope.class.is_none() && !is_template)
            && let Some(name) = tag.name.as_ref().filter(|name| name.arguments.is_none())
            && (tag.body.is_some() || declaration.kind == Kind::Type)
        {
            self.facts[self.tokens[name.last].symbol as usize].is_incomplete = tag.body.is_none();
        }
    }

    fn is_users(&self, tokens: &Range<usize>) -> bool {
        let next = self.users_tokens.partition_point(|run| run.end <= tokens.start);
        self.users_tokens.get(next).is_some_and(|run| run.start < tokens.end)
    }

    /// Whether each name in a qualifier has so far been declared as a namespace, and as nothing else.
    fn are_namespaces(&self, qualifier: &Range<usize>) -> bool {
        self.symbols(qualifier.clone()).all(|symbol| {
            let facts = self.facts[symbol as usize];
            symbol == SCOPE || facts.is_namespace && facts.denotes == Denotes::Nothing
        })
    }

    fn last(&self, name: &Name) -> Symbol {
        self.tokens[name.last].symbol
    }

    fn symbols(&self, range: Range<usize>) -> impl Iterator<Item = Symbol> + use<'_> {
        self.tokens[range].iter().map(|token| token.symbol)
    }

    fn add_implicit_names(&mut self) {
        let both = |name| [Key::free(name), Key::member(name)];
        for (name, meaning) in (0..).zip(&self.meanings) {
            if meaning.is_implicit {
                self.graph.roots.extend(both(name));
            } else if meaning.is_for_bindings {
                self.graph.binding_names.extend(both(name));
            }
        }
        self.graph.roots.extend(self.source.pragma_names.iter().flat_map(|&name| both(name)));
    }
}
