//! Gathers batches until they are worth waking the sink's thread for.

use crate::Result;
use crate::pipeline::Deliver;
use crate::profile::Batch;

const PARCEL_RECORDS: usize = 1 << 12;

/// Batches in order. The last ones may be empty.
pub type Parcel = Vec<Batch>;

pub struct Outbox<'a> {
    deliver: Deliver<'a, Parcel, Parcel>,
    parcel: Parcel,
    /// How many of the parcel's batches are filled, and with how many records.
    batches: usize,
    records: usize,
}

impl<'a> Outbox<'a> {
    pub fn new(deliver: Deliver<'a, Parcel, Parcel>) -> Self {
        Self { deliver, parcel: Parcel::new(), batches: 0, records: 0 }
    }

    /// Takes the records of `batch`, and leaves it empty.
    pub fn add(&mut self, batch: &mut Batch) -> Result<()> {
        if self.batches == self.parcel.len() {
            self.parcel.push(Batch::default());
        }
        self.records += batch.len();
        std::mem::swap(batch, &mut self.parcel[self.batches]);
        self.batches += 1;
        if self.records < PARCEL_RECORDS {
            return Ok(());
        }
        self.send()
    }

    pub fn send(&mut self) -> Result<()> {
        self.parcel = (self.deliver)(std::mem::take(&mut self.parcel))?.unwrap_or_default();
        (self.batches, self.records) = (0, 0);
        Ok(())
    }
}
