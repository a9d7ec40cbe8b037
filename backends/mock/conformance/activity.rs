//! The contract of [`ActivitySource`].

use super::{Conformance, require, require_distinct};
use crate::analysis::ProfileCatalog;
use crate::profile::{Batch, KernelId};
use crate::{ActivitySource, Result};

impl Conformance {
    /// Checks an activity source over two profiles. `work` makes it record something in each.
    pub fn activity(
        &mut self,
        source: &mut dyn ActivitySource,
        mut work: impl FnMut(),
    ) -> &mut Self {
        let mut profile = || -> Result<[Batch; 3]> {
            let [mut described, mut collected, mut stopped] = Default::default();
            source.describe(&mut described)?;
            source.start(source.families())?;
            work();
            source.collect(&mut collected)?;
            work();
            source.stop(&mut stopped)?;
            Ok([described, collected, stopped])
        };
        let Some(profiles) =
            self.check("activity: one profile can follow another", || Ok([profile()?, profile()?]))
        else {
            return self;
        };
        self.check("activity: each profile has the work", || {
            let has_events =
                |batch: &Batch| batch.len() > batch.definitions.len() + batch.notices.len();
            require(profiles.iter().all(|batches| batches.iter().any(has_events)), || {
                "one has no event".into()
            })
        });
        self.check("activity: a definition comes before its use", || {
            profiles.iter().try_for_each(|batches| are_defined(batches))
        });
        self.check("activity: a command's id is unique on its queue", || {
            profiles.iter().try_for_each(|batches| {
                require_distinct(
                    batches.iter().flat_map(|batch| &batch.commands).map(|it| (it.queue, it.id)),
                )
            })
        });
        self
    }
}

fn are_defined(batches: &[Batch]) -> Result<()> {
    let mut catalog = ProfileCatalog::default();
    for batch in batches {
        batch.definitions.iter().for_each(|definition| catalog.add(definition.clone()));
        for command in &batch.commands {
            let has_queue = catalog.queues.get(&command.queue).is_some_and(|queue| {
                catalog.devices.contains_key(&queue.device)
                    && catalog.clocks.contains_key(&queue.clock)
                    && catalog.processes.contains_key(&queue.process)
            });
            require(has_queue, || format!("{:?}, or what it names, is undefined", command.queue))?;
            let has_program =
                command.work.kernel == KernelId(0) || catalog.program_of(&command.work).is_some();
            require(has_program, || {
                format!("{:?}, or its program, is undefined", command.work.kernel)
            })?;
        }
        for span in &batch.spans {
            require(catalog.labels.contains_key(&span.label), || {
                format!("{:?} is undefined", span.label)
            })?;
        }
    }
    Ok(())
}
