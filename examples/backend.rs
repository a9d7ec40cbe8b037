//! A backend of your own, for a made-up driver: a clock that wraps, a topology and a metric. It is
//! checked against the traits' contracts, captured and replayed. `docs/backends.md` walks through it.
//!
//! ```text
//! cargo run --example backend -- acme.jsonl
//! gpuscope topo --replay acme.jsonl
//! ```

use std::fs::File;
use std::path::Path;

use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::backends::{Backend, OpenOptions, Registry, host};
use gpuscope::clock::{ClockSample, SampledDevice};
use gpuscope::mock::conformance::{Conformance, HostTimes};
use gpuscope::profile::{MetricValue, Series};
use gpuscope::topology::{Access, Device, Hop, LinkKind, PairFacts, Topology};
use gpuscope::{ClockSource, Error, MetricSource, Result, TopologyFacts};

/// The name of the backend, and of its channel on the tape.
const NAME: &str = "acme";

/// Stands for the vendor's library.
mod driver {
    use gpuscope::backends::host;
    use gpuscope::{Error, Result};

    pub fn card_count() -> Result<u32> {
        Ok(2)
    }

    /// It counts at 100 MHz, in 32 bits.
    pub fn counter(card: u32) -> Result<u32> {
        if card >= card_count()? {
            return Err(Error::invalid_argument(format!("there is no card {card}")));
        }
        Ok((host::now_ns() / 10) as u32)
    }

    pub fn milliwatts() -> Result<u32> {
        Ok(75_000)
    }
}

#[derive(Clone)]
struct Acme {
    tape: Tape,
    cards: u32,
}

fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    let tape = options.tape.clone();
    let cards = tape.ask_fact(NAME, "cards", driver::card_count)?;
    if cards == 0 {
        return Err(Error::unavailable("there is no Acme card").with_remedy("load its driver"));
    }
    Ok(Box::new(Acme { tape, cards }))
}

impl Backend for Acme {
    fn summary(&self) -> String {
        format!("{} Acme cards", self.cards)
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(Box::new(self.clone()))
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(self.clone()))
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        Ok(Box::new(self.clone()))
    }
}

impl ClockSource for Acme {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        let describe = |driver_uid| SampledDevice {
            driver_uid,
            name: "Acme 9000".into(),
            frequency_hz: Some(100e6),
            valid_bits: Some(32),
            method: "Acme's counter register".into(),
            ..SampledDevice::default()
        };
        Ok((0..self.cards).map(describe).collect())
    }

    fn sample(&mut self, card: u32) -> Result<ClockSample> {
        // The host's times are a part of the reply, so that a replay has them too.
        let live = || host::sample_around(|| driver::counter(card).map(u64::from));
        self.tape.ask(NAME, &format!("counter of {card}"), live)
    }
}

impl TopologyFacts for Acme {
    fn devices(&mut self) -> Result<Vec<Device>> {
        let describe = |card| Device {
            name: "Acme 9000".into(),
            driver_uid: Some(card),
            sources: vec![NAME.into()],
            ..Device::default()
        };
        Ok((0..self.cards).map(describe).collect())
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let hops = if from == to { vec![] } else { vec![Hop::new(LinkKind::Pcie, 20)] };
        Ok(vec![PairFacts::new(NAME, Access::Default, hops)])
    }
}

impl MetricSource for Acme {
    fn series(&mut self) -> Result<Vec<Series>> {
        Ok(vec![Series { name: "power".into(), unit: "W".into(), ..Series::default() }])
    }

    fn sample(&mut self) -> Result<Vec<MetricValue>> {
        let live = || Ok((driver::milliwatts()?, host::now_ns()));
        let (milliwatts, host_ns) = self.tape.ask(NAME, "power", live)?;
        Ok(vec![MetricValue { series: 0, host_ns, value: f64::from(milliwatts) / 1000.0 }])
    }
}

fn registry() -> Registry {
    let mut registry = Registry::builtin();
    registry.register_first(NAME, open);
    registry
}

/// Opens the backend called `name`, checks it against every contract, and returns its topology.
fn check(registry: &Registry, name: &str, tape: Tape, host_times: HostTimes) -> Result<Topology> {
    let options = OpenOptions { backend: Some(name.into()), tape, ..OpenOptions::default() };
    let probe = registry.probe(&options)?;
    let (_, suite) = probe.first(|backend| Ok(Conformance::of(backend, host_times)))?;
    println!("{suite}");
    suite.assert_passed();
    Topology::discover(probe.topology()?.1.as_mut())
}

/// The suite asks every source, so the fixture holds answers of each.
fn capture(fixture: &Path) -> Result<Topology> {
    let origin = Origin::Synthetic { about: "two made-up Acme cards".into() };
    let tape = Tape::capture(origin, File::create(fixture)?);
    let topology = check(&registry(), NAME, tape.clone(), HostTimes::Live)?;
    tape.finish()?;
    Ok(topology)
}

fn main() -> Result<()> {
    let fixture = std::env::args_os().nth(1).ok_or(Error::invalid_argument("usage: FIXTURE"))?;
    capture(fixture.as_ref()).map(drop)
}

#[test]
fn it_conforms_live_and_replays_with_or_without_its_code() {
    let fixture = tempfile::NamedTempFile::new().unwrap();
    let live = capture(fixture.path()).unwrap();
    assert_eq!(live.devices().len(), 2);
    for registry in [registry(), Registry::builtin()] {
        let tape = Tape::open(fixture.path()).unwrap();
        assert_eq!(check(&registry, "replay", tape, HostTimes::Recorded).unwrap(), live);
    }
}

#[test]
fn the_manual_quotes_this_file() {
    let blocks = include_str!("../docs/backends.md").split("```rust").skip(1);
    let quotes = Vec::from_iter(blocks.filter_map(|block| Some(block.split_once("```")?.0)));
    assert!(!quotes.is_empty());
    for quote in quotes {
        assert!(include_str!("backend.rs").contains(quote), "{quote}");
    }
}
