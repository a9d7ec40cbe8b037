//! The answers to `--explain`, `--best` and `--best-cards`.

use gpuscope::Result;
use gpuscope::topology::{Capabilities, CopyMethod, Edge, Topology};
use serde_json::json;

use super::overview::atomics;
use crate::table::table;

fn capabilities(set: Capabilities) -> String {
    let names: Vec<_> = set.iter_names().map(|(name, _)| name.to_lowercase()).collect();
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}

/// A name, and the way to word that fact of an edge.
type Fact = (&'static str, fn(&Edge) -> String);

const FACTS: [Fact; 14] = [
    ("route", |edge| edge.route.description().into()),
    ("links", |edge| if edge.links.is_empty() { "none".into() } else { edge.links.description() }),
    ("class", |edge| edge.link_class.name().into()),
    ("weight", |edge| edge.weight.map_or("none".into(), |weight| weight.to_string())),
    ("bandwidth", Edge::bandwidth_text),
    ("copy cost", |edge| edge.copy_cost.to_string()),
    ("latency class", |edge| edge.latency_class.to_string()),
    ("NUMA distance", |edge| edge.numa_distance.to_string()),
    ("coarse memory", |edge| {
        format!("{} ({:?})", edge.coarse_access.name(), edge.modes.noncoherent_read).to_lowercase()
    }),
    ("fine memory", |edge| {
        format!("{} ({:?})", edge.fine_access.name(), edge.modes.coherent_read).to_lowercase()
    }),
    ("extended memory", |edge| edge.extended_access.map_or("none", |access| access.name()).into()),
    ("atomics", |edge| atomics(edge).into()),
    ("guarantees", |edge| capabilities(edge.guaranteed)),
    ("requires", |edge| capabilities(edge.required)),
];

fn side_by_side(columns: &[(String, &Edge)]) -> String {
    let header: Vec<_> =
        [""].into_iter().chain(columns.iter().map(|(name, _)| name.as_str())).collect();
    let rows = FACTS.map(|(name, fact)| {
        [name.to_owned()].into_iter().chain(columns.iter().map(move |(_, edge)| fact(edge)))
    });
    table(&header, header.len(), rows)
}

pub fn explain(topology: &Topology, from: usize, to: usize, as_json: bool) -> Result<String> {
    let edge = topology.known_edge(from, to)?;
    let plan = topology.copy_plan(from, to);
    let disagreement =
        topology.disagreements().iter().find(|pair| (pair.from, pair.to) == (from, to));
    let views = disagreement.map_or(&[][..], |pair| &pair.views);
    if as_json {
        let (reverse, copy) = (topology.edge(to, from), plan.ok());
        let answer = json!({"from": from, "to": to, "edge": edge, "reverse": reverse, "views": views, "copy": copy});
        return Ok(format!("{answer:#}"));
    }

    let [source, destination] = [from, to].map(|id| topology.label(id));
    let mut columns = vec![(format!("{source} to {destination}'s memory"), edge)];
    let reverse = topology.edge(to, from).filter(|&reverse| reverse != edge);
    columns.extend(reverse.map(|edge| (format!("{destination} to {source}'s memory"), edge)));
    let mut sections = vec![side_by_side(&columns)];
    if !views.is_empty() {
        let name = |source: &str| format!("{} says", gpuscope::text::printable(source));
        let columns: Vec<_> = views.iter().map(|view| (name(&view.source), &view.edge)).collect();
        sections.push(format!("The sources disagree:\n{}", side_by_side(&columns)));
    }
    let how = plan.map_or_else(
        |error| format!("no way is known: {error}"),
        |plan| match plan.method {
            CopyMethod::Direct { .. } => format!("direct.\n{}", plan.reason),
            CopyMethod::AfterGrant { .. } => format!("direct, after a grant.\n{}", plan.reason),
            CopyMethod::Staged { through } => {
                format!("staged through {}.\n{}", topology.label(through), plan.reason)
            }
        },
    );
    sections.push(format!("Copy from {source} to {destination}: {how}"));
    Ok(sections.join("\n\n"))
}

pub fn best(topology: &Topology, count: usize, as_json: bool) -> Result<String> {
    let gpus = topology.best_gpus(count)?;
    let worst = worst_edge(topology, gpus.chunks(1));
    if as_json {
        return Ok(format!("{:#}", json!({"gpus": gpus, "worst_edge": worst})));
    }
    Ok(topology.group_label(&gpus) + &describe_worst(worst))
}

pub fn best_cards(topology: &Topology, count: usize, as_json: bool) -> Result<String> {
    let cards = topology.best_cards(count)?;
    let worst = worst_edge(topology, cards.iter().map(Vec::as_slice));
    if as_json {
        return Ok(format!("{:#}", json!({"cards": cards, "worst_edge": worst})));
    }
    let labels: Vec<_> = cards.iter().map(|card| topology.group_label(card)).collect();
    Ok(labels.join("\n") + &describe_worst(worst))
}

/// The worst edge from a GPU of one group to a GPU of another.
fn worst_edge<'a>(
    topology: &'a Topology,
    groups: impl Iterator<Item = &'a [usize]> + Clone,
) -> Option<&'a Edge> {
    let mut edges: Vec<&Edge> = Vec::new();
    for group in groups.clone() {
        for &to in groups.clone().filter(|&other| other != group).flatten() {
            edges.extend(group.iter().filter_map(|&from| topology.edge(from, to)));
        }
    }
    edges.into_iter().max_by_key(|edge| (edge.copy_cost, edge.route, edge.weight))
}

fn describe_worst(worst: Option<&Edge>) -> String {
    let describe = |edge| format!("\n\n{}", side_by_side(&[("Their worst link".into(), edge)]));
    worst.map(describe).unwrap_or_default()
}
