/** Further kernels would hide each other. The table is in order of time. */
const ROOFLINE_KERNELS = 20;

/**
 * Both axes are relative to a peak, so that one roof serves every precision and pipe.
 * @param {HTMLCanvasElement} canvas
 * @param {(Counters & {colour: string})[]} points
 */
function drawRoofline(canvas, points) {
  const plot = { left: 56, top: 14, width: Math.max(1, canvas.clientWidth - 80), height: 250 };
  const pen = penOf(canvas, plot.height + 60);
  const place = (/** @type {number} */ value, /** @type {number} */ decades) =>
    Math.min(1, Math.max(0, (Math.log10(value) + 2) / decades));
  const xOf = (/** @type {number} */ intensity) => plot.left + plot.width * place(intensity, 5);
  const yOf = (/** @type {number} */ fraction) => plot.top + plot.height * (1 - place(fraction, 2));
  /** @type {(text: string, x: number, y: number, align: CanvasTextAlign) => void} */
  const write = (text, x, y, align) => {
    Object.assign(pen, { textAlign: align, fillStyle: themed("muted") }).fillText(text, x, y);
    pen.fillStyle = themed("line");
  };
  write("Work for each byte of DRAM, relative to the ridge", plot.left + plot.width / 2, plot.height + 48, "center");
  for (const intensity of [0.01, 0.1, 1, 10, 100, 1000]) {
    write(`${intensity}×`, xOf(intensity), plot.height + 28, "center");
    pen.fillRect(xOf(intensity), plot.top, 1, plot.height);
  }
  for (const fraction of [0.01, 0.1, 1]) {
    write(`${fraction * 100}%`, plot.left - 12, yOf(fraction), "right");
    pen.fillRect(plot.left, yOf(fraction), plot.width, 1);
  }
  Object.assign(pen, { strokeStyle: themed("ink"), lineWidth: 1.5 }).beginPath();
  for (const intensity of [0.01, 1, 1000]) pen.lineTo(xOf(intensity), yOf(Math.min(1, intensity)));
  pen.stroke();
  pen.textAlign = "center";
  for (const [index, { colour, compute_percent, dram_percent }] of [...points.entries()].reverse()) {
    const [x, y] = [xOf(compute_percent / Math.max(dram_percent, 1e-6)), yOf(compute_percent / 100)];
    Object.assign(pen, { fillStyle: colour }).beginPath();
    pen.arc(x, y, 9, 0, 2 * Math.PI);
    pen.fill();
    Object.assign(pen, { fillStyle: "#fff" }).fillText(`${index + 1}`, x, y + 1);
  }
}

function showRoofline() {
  const counted = data.kernels.items.flatMap(({ name, variant, counters }, row) =>
    counters ? [{ ...counters, name: variant ? `${name} [${variant}]` : name, colour: colourOf(row) }] : [],
  );
  const points = counted.slice(0, ROOFLINE_KERNELS);
  const legend =
    "Height is how near a kernel's busiest compute unit is to its peak. The slope is DRAM's peak. " +
    "A kernel far below the roof is bound by a cache, by latency or by its size. Points beyond the axes lie at their edge.";
  const canvas = Object.assign(document.createElement("canvas"), { role: "img", ariaLabel: "The roofline of the table below" });
  select("#roofline").append(element("p", "muted", legend), canvas);
  const rows = points.map(({ name, verdict, dram_gb_per_s, dram_percent, compute_percent }, index) =>
    tableRow(
      element("span", "name", `${index + 1}. ${name}`),
      verdict,
      dram_gb_per_s === null ? "–" : count(Math.round(dram_gb_per_s)),
      percent(dram_percent / 100),
      percent(compute_percent / 100),
    ),
  );
  const omitted = counted.length - points.length;
  fillTable("#roofline", ["Name", "Verdict", "GB/s", "DRAM", "Compute"], { items: points, omitted }, rows);
  if (points.length > 0) keepDrawn(canvas, () => drawRoofline(canvas, points));
}

/** What the roofline leaves out. */
function showOtherCounters() {
  const unjudged = data.kernels.items.filter((kernel) => kernel.no_verdict !== null);
  const items = unjudged.slice(0, ROOFLINE_KERNELS);
  const reasons = items.map(({ name, no_verdict }) => tableRow(element("span", "name", name), no_verdict ?? ""));
  fillTable("#no-verdict", ["Name", "Why"], { items, omitted: unjudged.length - items.length }, reasons);
  const values = data.named_metrics.items.map(([name, ...cells]) => tableRow(element("span", "name", name), ...cells));
  fillTable("#named-metrics", ["Name", "Metric", "Note", "Value"], data.named_metrics, values);
}
