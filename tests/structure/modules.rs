//! A crate's modules, and which of them defines what a path names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;

use crate::syntax::{ItemPath, Syntax};

/// An index into [`Crate::modules`].
type ModuleId = usize;
const ROOT: ModuleId = 0;

pub struct Module {
    /// From the crate's root.
    pub path: ItemPath,
    pub file: PathBuf,
    parent: ModuleId,
    children: BTreeMap<String, ModuleId>,
    syntax: Syntax,
}

/// What a path names.
#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemOf(ModuleId),
}

/// The names that are being looked up. Imports can refer to each other in a circle.
type Pending = Vec<(ModuleId, String)>;

/// Every module, whatever its `cfg`.
pub struct Crate {
    pub modules: Vec<Module>,
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut this = Self { modules: Vec::new() };
        this.add_file(ROOT, Vec::new(), root);
        this
    }

    fn add_file(&mut self, parent: ModuleId, path: ItemPath, file: &Path) -> ModuleId {
        let file = file.canonicalize().unwrap_or_else(|_| panic!("{} is missing", file.display()));
        let source = std::fs::read_to_string(&file).unwrap().parse().unwrap();
        let mut folder = file.with_extension("");
        if folder.ends_with("mod") || folder.ends_with("lib") {
            folder.pop();
        }
        self.add(parent, path, &file, &folder, source)
    }

    /// The files of the module's children are in `folder`.
    fn add(
        &mut self,
        parent: ModuleId,
        path: ItemPath,
        file: &Path,
        folder: &Path,
        source: TokenStream,
    ) -> ModuleId {
        let id = self.modules.len();
        let mut syntax = Syntax::of(source);
        let declarations = std::mem::take(&mut syntax.modules);
        let children = BTreeMap::new();
        self.modules.push(Module { path, file: file.into(), parent, children, syntax });
        for declaration in declarations {
            let mut path = self.modules[id].path.clone();
            path.push(declaration.name.clone());
            let own = folder.join(&declaration.name);
            if let Some(body) = declaration.body {
                let child = self.add(id, path, file, &own, body);
                self.modules[id].children.insert(declaration.name, child);
                continue;
            }
            let mut files: Vec<_> =
                declaration.files.iter().map(|name| file.with_file_name(name)).collect();
            if files.is_empty() {
                files = vec![own.with_extension("rs"), own.join("mod.rs")];
                files.retain(|file| file.exists());
            }
            assert!(!files.is_empty(), "{} has no file", path.join("::"));
            for file in files {
                let child = self.add_file(id, path.clone(), &file);
                self.modules[id].children.insert(declaration.name.clone(), child);
            }
        }
        id
    }

    /// The modules that define what module `id` uses, each with the path that says so.
    ///
    /// A re-export leads to the module that defines the item. Naming a module is not using it.
    pub fn dependencies(&self, id: ModuleId) -> Vec<(&Module, String)> {
        let syntax = &self.modules[id].syntax;
        let mut found = Vec::new();
        for path in &syntax.paths {
            if let Some(Target::ItemOf(owner)) = self.resolve(id, path, &mut Pending::new()) {
                found.push((&self.modules[owner], path.join("::")));
            }
        }
        for path in &syntax.globs {
            if let Some(Target::Module(owner) | Target::ItemOf(owner)) =
                self.resolve(id, path, &mut Pending::new())
            {
                found.push((&self.modules[owner], path.join("::") + "::*"));
            }
        }
        found
    }

    /// `None` for what is not of this crate.
    fn resolve(&self, from: ModuleId, path: &[String], pending: &mut Pending) -> Option<Target> {
        let mut module = from;
        for (index, segment) in path.iter().enumerate() {
            let target = match segment.as_str() {
                "crate" => Target::Module(ROOT),
                "self" => Target::Module(module),
                "super" => Target::Module(self.modules[module].parent),
                name if index == 0 => self.look_up(module, name, pending)?,
                // A name that cannot be found there was defined by a macro.
                name => self.look_up(module, name, pending).unwrap_or(Target::ItemOf(module)),
            };
            match target {
                Target::Module(inner) => module = inner,
                item => return Some(item),
            }
        }
        Some(Target::Module(module))
    }

    fn look_up(&self, id: ModuleId, name: &str, pending: &mut Pending) -> Option<Target> {
        let key = (id, name.to_string());
        if pending.contains(&key) {
            return None;
        }
        pending.push(key);
        let target = self.find(id, name, pending);
        pending.pop();
        target
    }

    fn find(&self, id: ModuleId, name: &str, pending: &mut Pending) -> Option<Target> {
        let Module { children, syntax, .. } = &self.modules[id];
        if let Some(&child) = children.get(name) {
            return Some(Target::Module(child));
        }
        if let Some(path) = syntax.imports.get(name) {
            return self.resolve(id, path, pending);
        }
        if syntax.defined.contains(name) {
            return Some(Target::ItemOf(id));
        }
        syntax.globs.iter().find_map(|glob| match self.resolve(id, glob, pending)? {
            Target::Module(module) => self.look_up(module, name, pending),
            Target::ItemOf(_) => None,
        })
    }
}
