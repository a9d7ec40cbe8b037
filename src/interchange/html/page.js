/**
 * @param {number} amount
 * @param {string} noun
 */
const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {Listed<unknown>} list */
const omission = ({ omitted }) => (omitted ? `${count(omitted)} more did not fit in this page.` : "");

/**
 * @param {number} fraction
 * @param {string} colour
 */
function bar(fraction, colour) {
  const filled = element("span", "");
  Object.assign(filled.style, { width: percent(fraction), background: colour });
  return element("span", "bar", filled);
}

/** @param {(Node | string)[]} cells */
function tableRow(...cells) {
  const row = element("tr", "", ...cells.map((cell) => element("td", "", cell)));
  /** @type {HTMLElement} */ (row.firstChild).title = row.firstChild?.textContent ?? "";
  return row;
}

/**
 * @param {string} selector
 * @param {string[]} header
 * @param {Listed<unknown>} list
 * @param {HTMLElement[]} rows
 */
function fillTable(selector, header, list, rows) {
  const head = element("thead", "", element("tr", "", ...header.map((name) => element("th", "", name))));
  const table = element("table", "", head, element("tbody", "", ...rows));
  select(selector).append(element("div", "scroll", table), element("p", "muted", omission(list)));
  select(selector).hidden = rows.length === 0;
}

function showSummary() {
  const { summary, devices, kernels } = data;
  const deviceCount = devices.items.length + devices.omitted;
  select("#subtitle").textContent = [
    deviceCount === 1 ? devices.items[0].name : plural(deviceCount, "device"),
    ...(summary.processes > 1 ? [`${count(summary.processes)} processes`] : []),
  ].join(" · ");
  const problems = [summary.abnormal_end, summary.complete ? null : "Incomplete"].filter(Boolean).join(" · ");
  select("#status").textContent = problems || "Nothing lost";
  select("#status").className = problems ? "incomplete" : "";
  select("#footer").textContent = `gpuscope ${summary.version}`;

  const busy = devices.items.reduce((sum, device) => sum + device.busy_ns, 0);
  const idle = devices.items.reduce((sum, device) => sum + device.idle_ns, 0);
  const unknown = devices.items.reduce((sum, device) => sum + device.unknown_ns, 0);
  const whole = busy + idle + unknown;
  const atLeast = unknown ? "≥ " : "";
  const untimed = summary.calls - summary.timed;
  const names = plural(kernels.items.length + kernels.omitted, "name");
  const { steps } = summary;
  const zones = data.zones.items;
  const tiles = [
    summary.calls === 0 && zones.length > 0
      ? ["Zone runs", count(zones.reduce((sum, zone) => sum + zone.calls, 0)), plural(zones.length, "zone")]
      : ["Commands", count(summary.calls), untimed ? `${count(untimed)} untimed` : `${names}, all timed`],
    ["Elapsed", duration(summary.span_ns), "first start to last end"],
    ...(steps ? [["Median step", duration(steps.median_ns), `${plural(steps.count, "step")}, mean ${duration(steps.mean_ns)}`]] : []),
    ["Device time", (summary.estimated ? "~" : "") + duration(summary.total_ns), zones.length ? "innermost durations added up" : "all durations added up"],
    ["Busy", whole ? atLeast + percent(busy / whole) : "–", deviceCount > 1 ? "over all devices" : "of the device's time"],
    ...(summary.bytes ? [["Transferred", bytes(summary.bytes), "by all transfers"]] : []),
    summary.bound_ns === null
      ? ["Clock bound", "unknown", summary.is_aligned ? "the profile gives none" : "the files are not aligned"]
      : ["Clock bound", `± ${duration(summary.bound_ns)}`, "the widest on any time"],
  ];
  for (const [name, value, detail] of tiles) {
    const parts = [element("p", "muted", name), element("b", "", value), element("p", "muted", detail)];
    select("#tiles").append(element("div", "tile", ...parts));
  }
  for (const finding of data.findings.items) {
    const colon = finding.indexOf(":") + 1;
    select("#findings").append(element("li", "", element("b", "", finding.slice(0, colon)), finding.slice(colon)));
  }
  const remarks = [...data.remarks.items, omission(data.remarks)].filter(Boolean);
  select("#remarks").append(...remarks.map((remark) => element("li", "", remark)));
}

/**
 * @param {Kernel | Zone} kernel
 * @param {string} colour
 */
function histogram({ histogram: bins, min_ns, max_ns }, colour) {
  const SVG = "http://www.w3.org/2000/svg";
  const [picture, title, path] = ["svg", "title", "path"].map((tag) => document.createElementNS(SVG, tag));
  const most = Math.max(...bins);
  const column = (/** @type {number} */ calls, /** @type {number} */ bin) =>
    calls ? `M${bin * 4} 22v${-Math.max(1.5, 22 * Math.sqrt(calls / most))}h3.2V22z` : "";
  picture.setAttribute("width", "128");
  picture.setAttribute("height", "22");
  path.setAttribute("d", bins.map(column).join(""));
  path.setAttribute("fill", colour);
  title.textContent = `${duration(min_ns)} to ${duration(max_ns)}, on a log scale; height is the square root of the calls`;
  picture.append(title, path);
  return picture;
}

function showKernels() {
  /**
   * @typedef {Kernel & {colour: string}} Row
   * @typedef {[string, keyof Kernel, ((row: Row) => Node | string)?]} Column
   */
  const rows = data.kernels.items.map((kernel, index) => ({ ...kernel, colour: colourOf(index) }));
  /** @param {Row} row */
  const name = (row) => {
    const swatch = element("span", "swatch");
    swatch.style.background = row.colour;
    const label = element("span", "name", swatch, row.variant ? `${row.name} [${row.variant}]` : row.name);
    if (row.full_name) label.title = row.full_name;
    return label;
  };
  /** @type {Column[]} */
  const allColumns = [
    ["Name", "name", name],
    ["Calls", "calls", (row) => count(row.calls)],
    ["Timed", "timed", (row) => count(row.timed)],
    ["Total", "total_ns", (row) => (row.timed ? (row.estimated ? "~" : "") + duration(row.total_ns) : "–")],
    ["Share", "share", (row) => (row.share === null ? "–" : element("span", "", percent(row.share), bar(row.share, row.colour)))],
    ["Mean", "mean_ns"],
    ["Min", "min_ns"],
    ["Median", "p50_ns"],
    ["p99", "p99_ns"],
    ["Max", "max_ns"],
    ["GB/s", "gb_per_s", (row) => row.gb_per_s?.toFixed(2) ?? ""],
    ["Durations, min to max", "histogram", (row) => histogram(row, row.colour)],
  ];
  const columns = allColumns.filter(([, key]) => {
    if (key === "timed") return rows.some((row) => row.timed !== row.calls);
    return key !== "gb_per_s" || rows.some((row) => row.gb_per_s !== null);
  });
  const search = /** @type {HTMLInputElement} */ (select("#search"));
  let limit = 50;

  function fill() {
    const wanted = search.value.toLowerCase();
    const matching = rows.filter((row) => [row.name, row.full_name].some((name) => name?.toLowerCase().includes(wanted)));
    const cells = (/** @type {Row} */ row) =>
      columns.map(([, key, show]) => show?.(row) ?? duration(/** @type {Maybe} */ (row[key])));
    select("#kernels tbody").replaceChildren(...matching.slice(0, limit).map((row) => tableRow(...cells(row))));
    const more = element("button", "", `Show all ${count(matching.length)}`);
    more.onclick = () => {
      limit = Infinity;
      fill();
    };
    const button = matching.length > limit ? [element("span", "buttons", more), " "] : [];
    select("#kernels-more").replaceChildren(...button, matching.length ? omission(data.kernels) : "No command.");
  }

  for (const [title, key] of columns) {
    const header = element("th", "", key === "histogram" ? title : element("button", "", title));
    header.ariaSort = key === "total_ns" ? "descending" : null;
    select("#kernels thead tr").append(header);
    if (key === "histogram") continue;
    header.onclick = () => {
      const ascends = header.ariaSort ? header.ariaSort === "descending" : key === "name";
      select("#kernels [aria-sort]").ariaSort = null;
      header.ariaSort = ascends ? "ascending" : "descending";
      /** @type {(a: Row, b: Row) => number} */
      const compare = (a, b) => (key === "name" ? a.name.localeCompare(b.name) : Number(a[key]) - Number(b[key]));
      rows.sort((a, b) => (ascends ? compare(a, b) : compare(b, a)));
      fill();
    };
  }
  search.oninput = fill;
  fill();
}

function showZones() {
  const rows = data.zones.items.map((zone, index) => {
    const colour = zoneColourOf(index);
    const swatch = element("span", "swatch");
    Object.assign(swatch.style, { background: colour, marginLeft: `${Math.min(zone.depth, 16) * 16}px` });
    const total = (zone.self_ns === null ? "≥ " : "") + duration(zone.total_ns);
    const share = element("span", "", percent(zone.share), bar(Math.min(1, zone.share), colour));
    const times = [zone.mean_ns, zone.min_ns, zone.p50_ns, zone.p99_ns, zone.max_ns].map((ns) => duration(ns));
    const name = element("span", "name", swatch, zone.name);
    const own = (zone.self_is_lower_limit ? "≥ " : "") + duration(zone.self_ns);
    return tableRow(name, count(zone.calls), total, own, share, ...times, histogram(zone, colour));
  });
  const header = ["Zone", "Calls", "Total", "Self", "Share", "Mean", "Min", "Median", "p99", "Max", "Durations, min to max"];
  fillTable("#zones", header, data.zones, rows);
  if (rows.length > 0 && data.kernels.items.length === 0) select("#kernels").hidden = true;
}

function showNumbers() {
  const rows = data.numbers.items.map(({ owner, name, unit, calls, mean, not_finite }) => {
    const value = mean === null ? "–" : `${mean.toLocaleString("en-US", { maximumSignificantDigits: 6 })} ${unit}`;
    const others = not_finite ? ` (and ${count(not_finite)} not finite)` : "";
    return tableRow(element("span", "name", owner), name, count(calls) + others, value);
  });
  fillTable("#numbers", ["Zone or kernel", "Number", "Calls", "Mean"], data.numbers, rows);
}

function showLines() {
  const rows = data.lines.items.map((line) => {
    const gpu = line.gpu_ns ? (line.estimated ? "~" : "") + duration(line.gpu_ns) : "–";
    const name = line.function ? `${line.name} in ${line.function}` : line.name;
    return tableRow(name, gpu, line.idle_ns ? duration(line.idle_ns) : "–");
  });
  fillTable("#lines", ["Line", "GPU time that it launched", "Idle time while the host was there"], data.lines, rows);
}

/**
 * @param {string} selector
 * @param {string} title
 * @param {typeof data.operators} groups
 */
function showGroups(selector, title, groups) {
  const rows = groups.items.map((it) => tableRow(it.name, count(it.calls), (it.estimated ? "~" : "") + duration(it.gpu_ns)));
  fillTable(selector, [title, "Calls", "Its own GPU time"], groups, rows);
}

function showProducts() {
  const rows = data.products.items.map((it) => tableRow(it.name, count(it.calls), duration(it.gpu_ns), it.tflop_per_s.toFixed(1)));
  fillTable("#products", ["Operator and shape", "Timed calls", "GPU time", "TFLOP/s"], data.products, rows);
}

function showIdleTime() {
  const atLeast = data.devices.items.some((device) => device.unknown_ns > 0) ? "≥ " : "";
  const rows = data.idle.items.map(({ cause, ns }) => tableRow(cause, atLeast + duration(ns)));
  fillTable("#idle", ["Cause", data.summary.steps ? "In a mean step" : "In the whole run"], data.idle, rows);
}

/** @param {Timeline} timeline */
function showDevices(timeline) {
  const hasUnknown = data.devices.items.some((device) => device.unknown_ns > 0);
  const devices = data.devices.items.map(({ name, busy_ns, idle_ns, unknown_ns }) => {
    const fraction = busy_ns / Math.max(1, busy_ns + idle_ns + unknown_ns);
    const use = element("span", "", (unknown_ns ? "≥ " : "") + percent(fraction), bar(fraction, "var(--accent)"));
    return tableRow(name, duration(busy_ns), duration(idle_ns), ...(hasUnknown ? [duration(unknown_ns)] : []), use);
  });
  fillTable("#devices", ["Name", "Busy", "Idle", ...(hasUnknown ? ["Unknown"] : []), "In use"], data.devices, devices);
  const gaps = data.gaps.items.map(({ after, before, device, start_ns, duration_ns, is_upper_limit, line }) => {
    const between = element("span", "name", line ? `at ${line}, before ${before}` : `${after} → ${before}`);
    const place = devices.length > 1 ? element("p", "muted", device) : "";
    const idle = (is_upper_limit ? "≤" : "") + duration(duration_ns);
    const row = tableRow(element("span", "", between, " ", place), duration(start_ns), idle);
    row.title = "Click to see it in the timeline";
    row.onclick = () => {
      timeline.show(start_ns - duration_ns / 2, 2 * duration_ns);
      select("#timeline").scrollIntoView({ behavior: "smooth" });
    };
    return row;
  });
  fillTable("#gaps", ["Between", "At", "Idle"], data.gaps, gaps);
}

/**
 * Draws each segment's offset, less its steady drift, inside the band that holds the truth.
 * @param {HTMLCanvasElement} canvas
 * @param {number[][][]} fitted
 */
function drawClock(canvas, fitted) {
  const segments = fitted.filter((points) => points.length > 0).map((points) => {
    const [[start, first], [end, last]] = [points[0], points[points.length - 1]];
    const slope = (last - first) / Math.max(1, end - start);
    return points.map(([ns, offset, error]) => ({ ns, error, offset: offset - first - slope * (ns - start) }));
  });
  const all = segments.flat();
  const reach = Math.max(1, ...all.map(({ offset, error }) => Math.abs(offset) + error));
  const view = { from: Math.min(...all.map(({ ns }) => ns)), to: Math.max(...all.map(({ ns }) => ns)) + 1 };
  const plot = { left: 70, width: Math.max(1, canvas.clientWidth - 70), height: 130 };
  const pen = penOf(canvas, plot.height);
  const xOf = (/** @type {number} */ ns) => plot.left + ((ns - view.from) / (view.to - view.from)) * plot.width;
  const yOf = (/** @type {number} */ offset) => 74 - (offset / reach) * 48;
  drawTimeAxis(pen, view, plot);
  pen.textAlign = "right";
  pen.fillStyle = themed("muted");
  for (const [sign, offset] of /** @type {const} */ ([["+", reach], ["", 0], ["−", -reach]])) {
    pen.fillText(sign + duration(Math.abs(offset)), plot.left - 8, yOf(offset));
  }
  pen.strokeStyle = pen.fillStyle = themed("accent");
  for (const points of segments) {
    pen.beginPath();
    for (const { ns, offset, error } of points) pen.lineTo(xOf(ns), yOf(offset + error));
    for (const { ns, offset, error } of points.toReversed()) pen.lineTo(xOf(ns), yOf(offset - error));
    pen.globalAlpha = 0.18;
    pen.fill();
    pen.beginPath();
    for (const { ns, offset } of points) pen.lineTo(xOf(ns), yOf(offset));
    pen.globalAlpha = 1;
    pen.stroke();
  }
}

function showClocks() {
  const section = select("#clocks");
  const isFitted = (/** @type {Clock} */ clock) => clock.segments.flat().length > 1;
  section.hidden = data.clocks.items.length === 0;
  if (data.clocks.items.some(isFitted)) {
    const legend = "The line is the device clock's offset from the host's, less its steady drift. The true offset lies within the band.";
    section.append(element("p", "muted", legend));
  }
  for (const clock of data.clocks.items) {
    const { frequency_hz, drift, median_error_ns, max_error_ns, contradictions } = clock;
    const rate = frequency_hz === null ? "Rate unknown" : `${count(frequency_hz / 1e6)} MHz`;
    const facts = [
      drift ? `${rate}, drift ${drift.ppm.toFixed(2)} ± ${drift.error_ppm.toFixed(2)} ppm` : rate,
      max_error_ns === null ? "Bound unknown" : `Bound ± ${duration(median_error_ns)}, at most ± ${duration(max_error_ns)}`,
      contradictions ? `${plural(contradictions, "reading")} against the rest` : "",
      clock.method && `From ${clock.method}`,
    ];
    const words = element("div", "", element("h3", "", clock.device), ...facts.map((fact) => element("p", "muted", fact)));
    const canvas = document.createElement("canvas");
    section.append(element("div", "clock", words, ...(isFitted(clock) ? [canvas] : [])));
    if (isFitted(clock)) keepDrawn(canvas, () => drawClock(canvas, clock.segments));
  }
  section.append(element("p", "muted", omission(data.clocks)));
}

function showTopology() {
  const { items, omitted } = data.topology;
  const pictures = items.map((svg) => {
    const source = `data:image/svg+xml,${encodeURIComponent(svg)}`;
    return element("div", "scroll", Object.assign(new Image(), { src: source, alt: "The machine's devices and links" }));
  });
  const tooLarge = omitted ? "The picture is too large for this page: gpuscope topo draws it." : "";
  select("#topology").append(...pictures, element("p", "muted", tooLarge));
  select("#topology").hidden = items.length + omitted === 0;
}

showSummary();
showKernels();
showZones();
showNumbers();
showRoofline();
showOtherCounters();
showLines();
showGroups("#operators", "Operator", data.operators);
showGroups("#modules", "Module", data.modules);
showProducts();
showIdleTime();
showDevices(new Timeline());
showClocks();
showTopology();
