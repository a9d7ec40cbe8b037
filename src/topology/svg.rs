//! A picture of sockets, cards and links.

use std::collections::BTreeSet;

use super::{Device, DeviceKind, Edge, Route, Topology};
use crate::text::{bytes, counted, markup};

const MARGIN: f64 = 20.0;
const BOX_WIDTH: f64 = 148.0;
const COLUMN: f64 = BOX_WIDTH + 14.0;
const GROUP_GAP: f64 = 30.0;
const CPU_TOP: f64 = 84.0;
const CARD_TOP: f64 = 222.0;
const BOX_HEIGHT: f64 = 78.0;
const LINE: f64 = 19.0;
/// About the width of a character of the text, which is 12 px high.
const CHARACTER: f64 = 6.9;
const INK: &str = "#1f2933";
const FAINT: &str = "#616e7c";

/// Draws a topology as one `<svg>` element, which stands alone or sits inside HTML.
///
/// CPUs are on top, each above its cards. Links between cards hang below them.
pub fn svg(topology: &Topology) -> String {
    let mut picture = Picture::new(topology);
    picture.draw_links();
    picture.draw_boxes();
    picture.finish()
}

/// A CPU or a card, with the centre of its top side.
struct Placed {
    ids: Vec<usize>,
    label: String,
    kind: DeviceKind,
    /// The box of the CPU that a card hangs off.
    home: Option<usize>,
    x: f64,
    y: f64,
}

/// A kind of line, and its entry in the legend.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stroke {
    route: Route,
    meaning: String,
}

impl Stroke {
    fn of(edge: &Edge) -> Self {
        let (links, route) = (edge.links.description(), edge.route.description());
        let meaning = match edge.bandwidth_mb_s {
            _ if links.is_empty() => route.into(),
            Some(_) => format!("{links}: {route}, {}", edge.bandwidth_text()),
            None => format!("{links}: {route}, bandwidth unknown"),
        };
        Self { route: edge.route, meaning }
    }

    fn attributes(&self) -> String {
        let (colour, width, dashes) = match self.route {
            Route::Local | Route::SameCard => ("#65d6ad", 9.0, "none"),
            Route::DirectFabric => ("#0c8a68", 1.8, "none"),
            Route::IndirectFabric => ("#0c8a68", 1.2, "5 4"),
            Route::WithinSocket => ("#2d6cdf", 1.8, "none"),
            Route::AcrossSockets => ("#c65d07", 3.0, "none"),
            Route::Other | Route::HostStaged => ("#8b3fc6", 1.8, "2 3"),
        };
        format!(
            r#"fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}""#
        )
    }
}

struct Picture<'a> {
    topology: &'a Topology,
    boxes: Vec<Placed>,
    body: String,
    legend: BTreeSet<Stroke>,
    width: f64,
    bottom: f64,
}

impl<'a> Picture<'a> {
    fn new(topology: &'a Topology) -> Self {
        let place = |ids: Vec<usize>| Placed {
            kind: topology.devices[ids[0]].kind,
            label: topology.group_label(&ids),
            ids,
            home: None,
            x: 0.0,
            y: CPU_TOP,
        };
        let mut boxes: Vec<_> = topology.cards().into_iter().map(place).collect();
        let cpus: Vec<_> =
            (0..boxes.len()).filter(|&at| boxes[at].kind == DeviceKind::Cpu).collect();
        for at in 0..boxes.len() {
            let nearest = topology.nearest_cpu(boxes[at].ids[0]);
            boxes[at].home = cpus.iter().copied().find(|&cpu| Some(boxes[cpu].ids[0]) == nearest);
        }
        let mut left = MARGIN;
        for home in cpus.iter().copied().map(Some).chain([None]) {
            let mut cards = 0.0;
            for card in
                boxes.iter_mut().filter(|card| card.kind == DeviceKind::Gpu && card.home == home)
            {
                card.x = left + (cards + 0.5) * COLUMN;
                card.y = if cpus.is_empty() { CPU_TOP } else { CARD_TOP };
                cards += 1.0;
            }
            let columns = if home.is_some() { f64::max(cards, 1.0) } else { cards };
            if let Some(cpu) = home {
                boxes[cpu].x = left + columns * COLUMN / 2.0;
            }
            left += columns * COLUMN + if columns > 0.0 { GROUP_GAP } else { 0.0 };
        }
        let bottom = boxes.iter().map(|placed| placed.y + BOX_HEIGHT).fold(CPU_TOP, f64::max);
        let width = left - GROUP_GAP + MARGIN;
        Self { topology, boxes, body: String::new(), legend: BTreeSet::new(), width, bottom }
    }

    /// The best edge between two boxes, in either direction.
    fn link(&self, a: &Placed, b: &Placed) -> Option<&'a Edge> {
        let pairs = a.ids.iter().flat_map(|&a| b.ids.iter().flat_map(move |&b| [(a, b), (b, a)]));
        let edges = pairs.filter(|(a, b)| a != b).filter_map(|(a, b)| self.topology.edge(a, b));
        edges.filter(|edge| edge.is_accessible()).min_by_key(|edge| (edge.route, edge.weight))
    }

    /// Draws the physical links. A route over several of them is left to the eye.
    fn draw_links(&mut self) {
        let widest = self.width.max(1.0);
        for (at, a) in self.boxes.iter().enumerate() {
            for b in &self.boxes[..at] {
                let Some(edge) = self.link(a, b) else { continue };
                let (upper, lower) = if a.y <= b.y { (a, b) } else { (b, a) };
                let span = (a.x - b.x).abs() / widest;
                let through_host = matches!(edge.route, Route::WithinSocket | Route::AcrossSockets);
                let path = match (upper.kind, lower.kind) {
                    (DeviceKind::Cpu, DeviceKind::Cpu) => {
                        arc(a.x, b.x, CPU_TOP, -16.0 - 28.0 * span)
                    }
                    (DeviceKind::Gpu, DeviceKind::Gpu) if !through_host => {
                        let depth = 14.0 + span * (widest / 6.0).clamp(60.0, 260.0);
                        self.bottom = self.bottom.max(a.y + BOX_HEIGHT + depth);
                        // Longer arcs start nearer the middle, so that arcs from one card do not cross.
                        let inset = (b.x - a.x).signum() * BOX_WIDTH * 0.45 * (1.0 - span);
                        arc(a.x + inset, b.x - inset, a.y + BOX_HEIGHT, depth)
                    }
                    (DeviceKind::Cpu, DeviceKind::Gpu) if upper.home == lower.home => {
                        let (top, middle) =
                            (CPU_TOP + BOX_HEIGHT, (CPU_TOP + BOX_HEIGHT + CARD_TOP) / 2.0);
                        format!("M{:.0} {top}V{middle}H{:.0}V{CARD_TOP}", upper.x, lower.x)
                    }
                    _ => continue,
                };
                let stroke = Stroke::of(edge);
                let [one, other] = [&b.label, &a.label];
                self.body += &format!(
                    "<path d=\"{path}\" {}><title>{one} and {other}: {}</title></path>\n",
                    stroke.attributes(),
                    stroke.meaning
                );
                self.legend.insert(stroke);
            }
        }
    }

    fn draw_boxes(&mut self) {
        for placed in &self.boxes {
            let devices: Vec<_> = placed.ids.iter().map(|&id| &self.topology.devices[id]).collect();
            let (fill, outline) = match placed.kind {
                DeviceKind::Cpu => ("#e8effc", "#2d6cdf"),
                DeviceKind::Gpu => ("#eafaf3", "#0c8a68"),
            };
            let (left, top) = (placed.x - BOX_WIDTH / 2.0, placed.y);
            let mut shapes = format!(
                "<rect x=\"{left:.0}\" y=\"{top}\" width=\"{BOX_WIDTH}\" height=\"{BOX_HEIGHT}\" \
                 rx=\"7\" fill=\"{fill}\" stroke=\"{outline}\"/>\n"
            );
            let lines = [placed.label.clone(), devices[0].name.clone(), detail(&devices)];
            for (row, line) in (0..).zip(&lines) {
                let style =
                    ["font-weight=\"bold\" font-size=\"14\"", "", "font-size=\"11\""][row as usize];
                shapes += &text(left + 9.0, top + 20.0 + 17.0 * f64::from(row), style, &clip(line));
            }
            let parts = devices.iter().filter(|device| device.partition.is_some()).count();
            let step = (BOX_WIDTH - 16.0) / parts as f64;
            for part in 0..parts {
                shapes += &format!(
                    "<rect x=\"{:.1}\" y=\"{}\" width=\"{:.1}\" height=\"9\" fill=\"#65d6ad\"/>\n",
                    left + 9.0 + part as f64 * step,
                    top + 62.0,
                    step * 0.85
                );
            }
            self.legend.extend(self.link(placed, placed).map(Stroke::of));
            self.body +=
                &format!("<g><title>{}</title>\n{shapes}</g>\n", markup(&lines.join(", ")));
        }
    }

    /// What the lines cannot show.
    fn remarks(&self) -> Vec<String> {
        let topology = self.topology;
        let is_gpu = |id: usize| topology.devices[id].kind == DeviceKind::Gpu;
        let peers = || topology.edges().filter(|&(from, to, _)| is_gpu(from) && is_gpu(to));
        let with_route = |route| peers().filter(|(_, _, edge)| edge.route == route).count();
        let counts = [
            ("Ordered GPU pairs over PCIe within a socket", with_route(Route::WithinSocket)),
            ("Ordered GPU pairs over PCIe across sockets", with_route(Route::AcrossSockets)),
            (
                "Ordered GPU pairs with no access, staged through the host",
                with_route(Route::HostStaged),
            ),
            ("Pairs that the sources describe differently", topology.disagreements.len()),
            ("Devices hidden from this process", topology.hidden.len()),
        ];
        let counts = counts.into_iter().filter(|(_, count)| *count > 0);
        counts
            .map(|(what, count)| format!("{what}: {count}"))
            .chain(topology.notes.clone())
            .collect()
    }

    fn finish(mut self) -> String {
        let count = |kind| self.topology.ids_of(kind).count();
        let cards = self.boxes.iter().filter(|placed| placed.kind == DeviceKind::Gpu).count();
        let (cpus, gpus) = (count(DeviceKind::Cpu), count(DeviceKind::Gpu));
        let title = format!(
            "{}, {} on {}",
            counted(cpus, "CPU", "CPUs"),
            counted(gpus, "GPU", "GPUs"),
            counted(cards, "card", "cards")
        );
        self.body += &text(MARGIN, 28.0, "font-weight=\"bold\" font-size=\"14\"", &title);

        let width = self.width.max(620.0);
        let mut y = self.bottom + 14.0;
        for stroke in &self.legend {
            y += LINE;
            self.body +=
                &format!("<path d=\"M{MARGIN} {:.0}h30\" {}/>\n", y - 4.0, stroke.attributes());
            self.body += &text(MARGIN + 40.0, y, "", &stroke.meaning);
        }
        for remark in self.remarks() {
            for line in wrap(&remark, ((width - 2.0 * MARGIN) / CHARACTER) as usize) {
                y += LINE;
                self.body += &text(MARGIN, y, &format!("fill=\"{FAINT}\""), &line);
            }
        }
        let height = y + MARGIN;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{width:.0}\" \
             height=\"{height:.0}\" viewBox=\"0 0 {width:.0} {height:.0}\" \
             font-family=\"sans-serif\" font-size=\"12\" fill=\"{INK}\">\n<title>{title}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>",
            self.body
        )
    }
}

/// A curve between two points of one height, which bulges down by `depth`.
fn arc(from: f64, to: f64, y: f64, depth: f64) -> String {
    let control = y + depth * 4.0 / 3.0;
    format!("M{from:.0} {y}C{from:.0} {control:.0} {to:.0} {control:.0} {to:.0} {y}")
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {attributes}>{}</text>\n", markup(content))
}

fn detail(devices: &[&Device]) -> String {
    let first = devices[0];
    let memory = first.memory_bytes.filter(|_| first.pci_address.is_none()).map(bytes);
    let integrated =
        (first.integrated == Some(true) && first.kind == DeviceKind::Gpu).then(|| "APU".into());
    let parts: Vec<String> =
        [first.pci_address.clone(), memory, integrated].into_iter().flatten().collect();
    parts.join(" · ")
}

/// Shortens a line to the width of a box.
fn clip(line: &str) -> String {
    const ROOM: usize = ((BOX_WIDTH - 14.0) / CHARACTER) as usize;
    match line.chars().count() > ROOM {
        true => line.chars().take(ROOM - 1).chain(['…']).collect(),
        false => line.into(),
    }
}

fn wrap(paragraph: &str, columns: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in paragraph.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < columns => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}
