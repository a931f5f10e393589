//! No files of a crate import one another in a circle. A re-export is followed to the file that
//! defines the name, and is no import itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

use crate::{crates, files};

/// A module's or an item's path from the crate's root.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// Each name that a `use` brings in, with its path as written.
    aliases: BTreeMap<String, Name>,
    mentions: Vec<Name>,
}

impl Module {
    fn add(&mut self, mut path: Name, tree: &UseTree, is_import: bool) {
        let alias = match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                return self.add(path, &next.tree, is_import);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add(path.clone(), tree, is_import));
            }
            UseTree::Name(name) => {
                path.extend((name.ident != "self").then(|| name.ident.to_string()));
                path.last().cloned()
            }
            UseTree::Rename(name) => {
                path.extend((name.ident != "self").then(|| name.ident.to_string()));
                Some(name.rename.to_string())
            }
            UseTree::Glob(_) => None,
        };
        self.mentions.extend(is_import.then(|| path.clone()));
        self.aliases.extend(alias.filter(|_| path.len() > 1).map(|alias| (alias, path)));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(Name::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    /// A module inside a file holds its tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let name: Name = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        let is_own_alias = self.aliases.contains_key(&name[0]);
        self.mentions.extend((name.len() > 1 || is_own_alias).then_some(name));
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The module that defines what `path` names in `from`. `None` if that is in another crate.
fn definer(modules: &BTreeMap<Name, Module>, from: &Name, path: &[String]) -> Option<Name> {
    let mut here = from.clone();
    for (index, part) in path.iter().enumerate() {
        let child = [here.clone(), vec![part.clone()]].concat();
        match part.as_str() {
            "crate" => here.clear(),
            "super" => drop(here.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => here = child,
            _ => match modules[&here].aliases.get(part).filter(|target| target[0] != *part) {
                Some(target) => {
                    return definer(modules, &here, &[target, &path[index + 1..]].concat());
                }
                None => return (index > 0).then_some(here),
            },
        }
    }
    Some(here)
}

fn circle(sources: &[(Name, &str)]) -> Option<Vec<Name>> {
    let read = |(name, text): &(Name, &str)| {
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(text).unwrap());
        (name.clone(), module)
    };
    let modules: BTreeMap<Name, Module> = sources.iter().map(read).collect();
    let mut imports: BTreeMap<&Name, BTreeSet<Name>> = BTreeMap::new();
    for (name, module) in &modules {
        let found = module.mentions.iter().filter_map(|path| definer(&modules, name, path));
        imports.insert(name, found.filter(|other| other != name).collect());
    }
    // What imports nothing that is left is in no circle.
    loop {
        let left: BTreeSet<&Name> = imports.keys().copied().collect();
        imports.values_mut().for_each(|others| others.retain(|other| left.contains(other)));
        imports.retain(|_, others| !others.is_empty());
        if imports.len() == left.len() {
            break;
        }
    }
    let mut walk = vec![(*imports.keys().next()?).clone()];
    loop {
        let next = imports[walk.last()?].first()?.clone();
        if let Some(start) = walk.iter().position(|name| *name == next) {
            return Some(walk.split_off(start));
        }
        walk.push(next);
    }
}

fn name_of(file: &Path) -> Name {
    let stem = file.with_extension("");
    let parts = stem.iter().map(|part| part.to_str().unwrap().to_owned());
    parts.filter(|part| !["mod", "lib", "main"].contains(&part.as_str())).collect()
}

#[test]
fn no_crate_has_a_circle() {
    let mut circles = Vec::new();
    for source in crates().iter().map(|folder| folder.join("src")) {
        let texts = files(&source, "rs");
        let name = |file: &Path| name_of(file.strip_prefix(&source).unwrap());
        let sources: Vec<_> =
            texts.iter().map(|(file, text)| (name(file), text.as_str())).collect();
        circles.extend(circle(&sources).map(|circle| format!("{}: {circle:?}", source.display())));
    }
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let name = |file: &str| name_of(file.as_ref());
    let mut sources = vec![
        (name("lib.rs"), "mod a; mod b; pub use a::A;"),
        (name("a.rs"), "pub struct A; fn f() { crate::b::g() }"),
        (name("b.rs"), "pub fn g() {}"),
    ];
    assert_eq!(circle(&sources), None);
    sources[2].1 = "use crate::A; pub fn g() {}";
    assert_eq!(circle(&sources), Some(vec![name("a.rs"), name("b.rs")]));
}
