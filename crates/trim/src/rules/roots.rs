//! Decides which declarations have an effect without being named.

use super::mentions::Marks;
use super::{Builder, Denotes};
use crate::Pass;
use crate::graph::{EMITS, Effects, LINGERS, Node, ORDERS};
use crate::symbols::*;
use crate::syntax::{Class, Cursor, Declaration, Kind, Scope};

impl Builder<'_> {
    pub(super) fn judge(
        &mut self,
        declaration: &Declaration,
        scope: &Scope,
        marks: &Marks,
        node: &mut Node,
    ) {
        let emits = marks.may_emit
            || self.defines_symbol(declaration, scope, marks, node)
            // Under `-rdc`, cicc emits these for a function that it leaves out.
            || marks.has_static_local && marks.is_device && !self.is_host()
            || self.injects_state(declaration, scope);
        if declaration.kind == Kind::Opaque
            && (node.is_template || self.contains(declaration, TEMPLATE))
        {
            node.effects = if emits { EMITS } else { 0 }
                | if self.is_host() || marks.is_device { ORDERS } else { 0 };
        } else if node.is_template {
            let is_host_variable =
                declaration.kind == Kind::Variable && !marks.may_emit && !marks.is_device;
            node.effects |= if emits && (self.is_host() || !is_host_variable) { EMITS } else { 0 };
            node.effects |= if self.is_compiled_here(declaration, marks) { ORDERS } else { 0 };
        }
        if self.emits_unused_constants && is_internal_variable_template(declaration, scope) {
            node.effects |= LINGERS;
        }
        node.is_root |= emits && !node.is_template || marks.has_unknown_pragma;
        node.is_root |= self.is_library_call(declaration, scope);
        node.is_root |= marks.has_open_lambda || self.draws_warning(declaration, scope, marks);
        node.is_root |= !node.is_template
            && (marks.has_extern_local
                || marks.passes_incomplete_class
                    && (declaration.code.is_some() || marks.inspects_types));
        node.is_root |= declaration.is_instantiation && !declaration.has(EXTERN);
        node.is_pinned |= matches!(declaration.kind, Kind::Opaque | Kind::Structure);
        node.sets_off = self.sets_off(declaration, scope, marks, node);
        if let Some(class) = scope.class {
            node.is_pinned |= emits || self.shapes_class(declaration);
            node.is_root |= !node.is_template && self.is_outside_friend(declaration, class);
        }
        if self.is_host() {
            node.is_root |= self.note_polymorphism(declaration, scope) && !node.is_template;
        }
    }

    /// The user's internal declarations draw a warning if nothing refers to them. And for the device linker,
    /// cudafe++ lists the kernels and device variables that host code refers to.
    pub(super) fn is_watched(
        &self,
        declaration: &Declaration,
        scope: &Scope,
        marks: &Marks,
        is_users: bool,
    ) -> bool {
        let is_internal = scope.is_unnamed
            || [STATIC, CONST, CONSTEXPR].iter().any(|&keyword| declaration.has(keyword));
        let is_on_device =
            marks.is_device_symbol || marks.is_device && declaration.kind == Kind::Variable;
        scope.class.is_none() && (is_users && is_internal || self.is_host() && is_on_device)
    }

    /// nvcc warns of `__device__ S() = default;` even in a system header.
    fn draws_warning(&self, declaration: &Declaration, scope: &Scope, marks: &Marks) -> bool {
        let last = || self.tokens[declaration.tokens.end - 2];
        scope.class.is_some()
            && declaration.kind == Kind::Function
            && (marks.is_host || marks.is_device)
            && self.source.text[last().offset as usize..].starts_with(b"default")
    }

    /// `friend auto f(Tag) {}` in a class template lets later code tell that the class was instantiated.
    fn injects_state(&self, declaration: &Declaration, scope: &Scope) -> bool {
        declaration.has(AUTO)
            && declaration.template_parameters.is_none()
            && declaration.name.as_ref().is_some_and(|name| self.last(name) != OPERATOR)
            && scope.class.is_some_and(|class| self.is_outside_friend(declaration, class))
    }

    fn is_host(&self) -> bool {
        self.pass == Pass::Host
    }

    /// Whether it defines something that is emitted even if unused, once instantiated if it is a template.
    fn defines_symbol(
        &mut self,
        declaration: &Declaration,
        scope: &Scope,
        marks: &Marks,
        node: &Node,
    ) -> bool {
        let is_inline = declaration.has(INLINE) || declaration.has(CONSTEXPR);
        match declaration.kind {
            Kind::Function if scope.class.is_some() => false,
            // `template <class T> int A<T>::id(next());` is a variable.
            Kind::Function if node.is_template => {
                declaration.name.as_ref().is_some_and(|name| !name.qualifier.is_empty())
                    && !self.is_surely_function(declaration)
            }
            Kind::Function if declaration.code.is_some() => !is_inline,
            // `= default` outside the class is a definition too.
            Kind::Function if self.tokens[declaration.tokens.end - 3].symbol == EQUALS => {
                !is_inline
            }
            Kind::Function => !self.is_surely_function(declaration),
            Kind::Variable => marks.is_device || self.defines_variable(declaration, scope, node),
            Kind::Opaque => scope.class.is_some() && self.may_define_inline_variable(declaration),
            _ => false,
        }
    }

    fn contains(&self, declaration: &Declaration, keyword: Symbol) -> bool {
        self.symbols(declaration.tokens.clone()).any(|symbol| symbol == keyword)
    }

    fn may_define_inline_variable(&self, declaration: &Declaration) -> bool {
        self.contains(declaration, STATIC) && self.contains(declaration, INLINE)
    }

    fn defines_variable(&mut self, declaration: &Declaration, scope: &Scope, node: &Node) -> bool {
        let Some(name) = &declaration.name else { return true };
        let symbol = self.last(name) as usize;
        let facts = &mut self.facts[symbol];
        if scope.class.is_some() {
            facts.is_constant_member |= declaration.has(STATIC) && declaration.code.is_some();
            return declaration.has(INLINE) && !declaration.has(CONSTEXPR);
        }
        if declaration.has(EXTERN) {
            facts.is_extern_variable = true;
            return declaration.code.is_some();
        }
        if node.is_template {
            return !(declaration.has(CONSTEXPR)
                || declaration.code.is_none() && facts.is_constant_member);
        }
        // The host compiler may emit an unused constant. It also registers those that are `__device__` in the other
        // pass alone, as Thrust's are.
        let is_internal =
            !facts.is_extern_variable && name.qualifier.is_empty() && name.arguments.is_none();
        let unused_is_left_out = is_internal && !self.is_host();
        !(declaration.has(CONSTEXPR) && unused_is_left_out)
    }

    /// Tells `T f(U);` from `T variable(value);`.
    pub(super) fn is_surely_function(&self, declaration: &Declaration) -> bool {
        let is_operator = declaration.name.as_ref().is_some_and(|name| self.last(name) == OPERATOR);
        if declaration.has_function_suffix
            || declaration.parameters.is_empty()
            || declaration.has(VOID) && !declaration.is_indirect
            || declaration.is_instantiation
            || is_operator
        {
            return true;
        }
        let mut cursor = Cursor::new(self.tokens, declaration.parameters.start);
        std::iter::from_fn(|| cursor.list_item(declaration.parameters.end))
            .any(|item| self.is_surely_parameter(item.start))
    }

    fn is_surely_parameter(&self, start: usize) -> bool {
        let mut cursor = Cursor::new(self.tokens, start);
        let names_type = match cursor.peek() {
            CONST | CLASS | ENUM | ELLIPSIS | QUALIFIER => return true,
            keyword @ (VOID | BASIC_TYPE) => cursor.eat(keyword),
            _ => match cursor.name() {
                Some(name) => {
                    let denotes = self.facts[self.last(&name) as usize].denotes;
                    name.qualifier.is_empty()
                        && matches!(denotes, Denotes::Tag(_) | Denotes::OtherType)
                }
                None => return false,
            },
        };
        is_name(cursor.peek()) || names_type && !matches!(cursor.peek(), OPEN_PAREN | OPEN_BRACE)
    }

    /// Whether this pass can make code of it.
    fn is_compiled_here(&self, declaration: &Declaration, marks: &Marks) -> bool {
        let has_body = declaration.kind == Kind::Function && declaration.code.is_some();
        has_body
            && match self.pass {
                Pass::Host => marks.is_host || !marks.is_device,
                Pass::Device { relaxed_constexpr } => {
                    marks.is_device || relaxed_constexpr && declaration.has(CONSTEXPR)
                }
            }
    }

    fn sets_off(
        &self,
        declaration: &Declaration,
        scope: &Scope,
        marks: &Marks,
        node: &Node,
    ) -> Effects {
        if node.is_template {
            return if scope.class.is_some() && marks.inspects_types { EMITS } else { 0 };
        }
        if declaration.code.is_some() || declaration.kind == Kind::Opaque {
            // The host compiler never sees the body of a device function.
            let is_hidden = self.is_host() && marks.is_device && !marks.is_host;
            return if is_hidden { EMITS } else { EMITS | ORDERS };
        }
        let has_bases = declaration.tag.as_ref().is_some_and(|tag| !tag.bases.is_empty());
        let is_field = declaration.kind == Kind::Variable && scope.class.is_some();
        if has_bases || is_field || marks.inspects_types { EMITS } else { 0 }
    }

    /// Whether a member matters to its class's layout, virtual table or implicit uses.
    fn shapes_class(&self, declaration: &Declaration) -> bool {
        let is_implicit = |name| {
            let meaning = self.meanings[self.last(name) as usize];
            meaning.is_implicit && declaration.kind == Kind::Function
        };
        match declaration.kind {
            Kind::Function => {
                declaration.has(VIRTUAL) || declaration.name.as_ref().is_some_and(is_implicit)
            }
            Kind::Variable => !declaration.has(STATIC),
            // It may inherit constructors, whose name is the base's.
            Kind::Using => true,
            _ => false,
        }
    }

    /// A friend defined in a class that its parameters do not name can be called without that class.
    fn is_outside_friend(&self, declaration: &Declaration, class: Class) -> bool {
        declaration.has(FRIEND)
            && declaration.code.is_some()
            && !self.symbols(declaration.parameters.clone()).any(|symbol| symbol == class.name)
    }

    /// Returns whether it derives from a class with virtual functions. gcc guesses the targets of virtual calls
    /// from all the derived classes that it has seen, used or not.
    fn note_polymorphism(&mut self, declaration: &Declaration, scope: &Scope) -> bool {
        if let Some(class) = scope.class {
            let is_virtual = declaration.has(VIRTUAL)
                || declaration.kind == Kind::Opaque && self.contains(declaration, VIRTUAL);
            self.facts[class.name as usize].is_polymorphic |= is_virtual && is_name(class.name);
        }
        let (name, sources) = match (&declaration.tag, &declaration.type_name) {
            (Some(tag), _) => (&tag.name, tag.bases.clone()),
            (_, Some(target)) if declaration.kind == Kind::Alias && scope.class.is_none() => {
                (&declaration.name, target.last..target.last + 1)
            }
            _ => return false,
        };
        let derives =
            self.symbols(sources).any(|symbol| self.facts[symbol as usize].is_polymorphic);
        if let Some(name) = name {
            let symbol = self.last(name);
            self.facts[symbol as usize].is_polymorphic |= derives;
        }
        derives && declaration.tag.is_some()
    }
}

fn is_internal_variable_template(declaration: &Declaration, scope: &Scope) -> bool {
    declaration.kind == Kind::Variable
        && declaration.template_parameters.is_some()
        && scope.class.is_none()
        && declaration.name.as_ref().is_some_and(|name| name.qualifier.is_empty())
        && (!declaration.has(INLINE) || declaration.has(STATIC) || scope.is_unnamed)
}
