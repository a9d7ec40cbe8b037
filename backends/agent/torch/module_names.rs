//! Names each module by its path in its model, as `named_modules` does.
//!
//! A module that is called and has no name yet is a model. It is named after its class, and names
//! all that it holds. Python can switch threads in almost any call, so none is made under the lock.

use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::cpython::Object;
use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

/// Further living models of one class share the last number.
const MOST_OF_A_CLASS: u32 = 32;
/// `torch.compile` holds the module that it wraps under this name.
const COMPILED: &str = "_orig_mod";
/// The dead are forgotten once the table has doubled, and holds this many.
const FEWEST_SWEPT: usize = 1 << 10;

struct Named {
    address: usize,
    /// The address can come to be another module's.
    weak_reference: Object,
    name: Arc<str>,
    /// How many modules the model that named it has.
    model_size: usize,
}

impl Named {
    fn is_alive(&self) -> bool {
        self.weak_reference.leads_to(self.address)
    }
}

#[derive(Default)]
struct Table {
    by_address: HashMap<usize, Arc<Named>>,
    /// The address of the latest module of each name.
    holders: HashMap<Arc<str>, usize>,
    alive_at_sweep: usize,
}

pub struct ModuleNames(Mutex<Table>);

static NAMES: PerProcess<ModuleNames> = PerProcess::new();

impl ApiState for ModuleNames {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self(Mutex::default())
    }
}

impl ModuleNames {
    pub fn of(process: &'static Process) -> &'static Self {
        NAMES.get(process)
    }

    pub fn name(&self, module: Object) -> Option<Arc<str>> {
        let address = module.address();
        if let Some(named) = self.living_at(address) {
            return Some(named.name.clone());
        }
        self.name_model(module)?;
        self.forget_the_dead();
        Some(self.living_at(address)?.name.clone())
    }

    fn living_at(&self, address: usize) -> Option<Arc<Named>> {
        let named = lock(&self.0).by_address.get(&address).cloned();
        named.filter(|named| named.is_alive())
    }

    fn name_model(&self, model: Object) -> Option<()> {
        let members = members_of(model);
        let addresses: HashSet<_> = members.iter().map(|(module, _)| module.address()).collect();
        let is_taken = |name: &str| {
            let holder = lock(&self.0).holders.get(name).copied();
            let other = holder.filter(|address| !addresses.contains(address));
            other.and_then(|address| self.living_at(address)).is_some_and(|it| *it.name == *name)
        };
        let free_name = |module: &Object| {
            let class = module.class()?.attribute(c"__name__")?.text()?;
            let mut name = class.clone();
            for number in 2..=MOST_OF_A_CLASS {
                if !is_taken(&name) {
                    break;
                }
                name = format!("{class}#{number}");
            }
            Some(name)
        };
        // Two models can both have a `fc`. The later one's then becomes `Critic.fc`.
        let (innermost_model, _) = members.iter().rfind(|(_, path)| path.is_empty())?;
        let mut prefix = String::new();
        if members.iter().any(|(_, path)| is_taken(path)) {
            prefix = free_name(innermost_model)? + ".";
        }
        for (module, path) in &members {
            // A part that was called before its model gets its path now. A small wrapper changes none.
            let earlier = self.living_at(module.address());
            if earlier.is_some_and(|earlier| earlier.model_size >= members.len()) {
                continue;
            }
            let name = if path.is_empty() { free_name(module)? } else { format!("{prefix}{path}") };
            self.add(Named {
                address: module.address(),
                weak_reference: module.weak_reference()?,
                name: name.into(),
                model_size: members.len(),
            });
        }
        Some(())
    }

    fn add(&self, named: Named) {
        let mut table = lock(&self.0);
        table.holders.insert(named.name.clone(), named.address);
        let replaced = table.by_address.insert(named.address, named.into());
        drop(table);
        drop(replaced);
    }

    fn forget_the_dead(&self) {
        let table = lock(&self.0);
        if table.by_address.len() < FEWEST_SWEPT.max(2 * table.alive_at_sweep) {
            return;
        }
        let mut dead: Vec<_> = table.by_address.values().cloned().collect();
        drop(table);
        dead.retain(|named| !named.is_alive());
        let mut table = lock(&self.0);
        for named in &dead {
            if table.by_address.get(&named.address).is_some_and(|it| Arc::ptr_eq(it, named)) {
                table.by_address.remove(&named.address);
            }
        }
        table.alive_at_sweep = table.by_address.len();
    }
}

/// A model and all that it holds, depth first, each with the first path that leads to it.
fn members_of(model: Object) -> Vec<(Object, String)> {
    let mut members = Vec::new();
    let mut seen = HashSet::default();
    let mut waiting = vec![(model, String::new())];
    while let Some((module, path)) = waiting.pop() {
        // A place for a module can hold `None`, which has no attributes.
        let Some(attributes) = module.own_attributes() else { continue };
        if !seen.insert(module.address()) {
            continue;
        }
        let children = attributes.entry(c"_modules").and_then(|children| children.entries());
        for (name, child) in children.unwrap_or_default().into_iter().rev() {
            let name = name.text().unwrap_or_default();
            let path = match &*name {
                COMPILED => path.clone(),
                _ if path.is_empty() => name,
                _ => format!("{path}.{name}"),
            };
            waiting.push((child, path));
        }
        members.push((module, path));
    }
    members
}
