//! Searching a GPU's metrics by words.

use crate::counters::{Catalog, Metric, Registry, Request, Visibility};
use crate::{Error, Result};

/// Words, and the catalog in which to look for them.
pub struct Search<'a> {
    /// The catalog.
    pub catalog: Catalog,
    words: &'a [String],
}

impl<'a> Search<'a> {
    /// Where no listed metric has the words, the hardware counters are searched too.
    pub fn new(registry: &Registry, mut request: Request, words: &'a [String]) -> Result<Self> {
        let mut catalog = registry.open(&request)?;
        if !words.is_empty() && catalog.search(words).is_empty() {
            request.visibility.insert(Visibility::SHOW_HARDWARE);
            catalog = registry.open(&request)?;
        }
        Ok(Self { catalog, words })
    }

    /// The metrics that have every word. It is an error if there is none.
    pub fn metrics(&self) -> Result<Vec<&Metric>> {
        let metrics = self.catalog.search(self.words);
        if !metrics.is_empty() {
            return Ok(metrics);
        }
        let words = self.words.join(" ");
        let architecture = &self.catalog.gpu().architecture;
        let error =
            Error::invalid_argument(format!("no metric of {architecture} matches `{words}`"));
        Err(self.catalog.with_suggestions(error, &words))
    }
}
