//! Programs and their kernels as plain data.

use foldhash::{HashMap, HashSet};

use crate::analysis::ProfileCatalog;
use crate::embed::KernelSymbol;
use crate::profile::{KernelId, KernelInfo, ProgramId, ProgramInfo, target_id};

/// One program, built for one target, with its kernels. Its ids are zero until it is loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeObject {
    /// The program.
    pub program: ProgramInfo,
    /// Its kernels.
    pub kernels: Vec<KernelSymbol>,
}

impl CodeObject {
    /// Whether it was built for `target`, such as `gfx942` or `gfx90a:sramecc+:xnack-`, with or
    /// without the triple. A feature that only one of the two names is no obstacle.
    pub fn is_for(&self, target: &str) -> bool {
        let Some(own) = &self.program.target else { return false };
        let (own, target) = (own.to_ascii_lowercase(), target.to_ascii_lowercase());
        let (own, target) = (target_id(&own), target_id(&target));
        let (mut own, mut wanted) = (own.split(':'), target.split(':'));
        let name = |feature: &'_ str| feature.trim_end_matches(['+', '-']).to_owned();
        own.next() == wanted.next()
            && own.all(|own| wanted.clone().all(|it| it == own || name(it) != name(own)))
    }

    /// The programs of a profile. What was built or looked up again and again appears once.
    pub fn all_in(catalog: &ProfileCatalog) -> Vec<Self> {
        let mut objects: Vec<Self> = Vec::new();
        let mut place_of_build = HashMap::default();
        let mut place_of_id: HashMap<ProgramId, usize> = HashMap::default();
        let mut seen = HashSet::default();
        let kernel_programs = catalog.kernels.values().map(|kernel| kernel.program);
        for id in catalog.programs.keys().copied().chain(kernel_programs) {
            place_of_id.entry(id).or_insert_with(|| {
                let unknown = || ProgramInfo { name: "unknown".into(), ..ProgramInfo::default() };
                let program = catalog.programs.get(&id).cloned().unwrap_or_else(unknown);
                let build = (program.identity(), program.target.clone());
                *place_of_build.entry(build).or_insert_with(|| {
                    let program = ProgramInfo { id: ProgramId(0), ..program };
                    objects.push(Self { program, kernels: Vec::new() });
                    objects.len() - 1
                })
            });
        }
        for kernel in catalog.kernels.values() {
            let place = place_of_id[&kernel.program];
            let info = KernelInfo { id: KernelId(0), program: ProgramId(0), ..kernel.clone() };
            if seen.insert((place, info.clone())) {
                objects[place].kernels.push(KernelSymbol { symbol: None, info });
            }
        }
        objects
    }
}
