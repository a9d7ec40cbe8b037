/**
 * @template T
 * @typedef {{items: T[], omitted: number}} Listed
 */
/**
 * @typedef {number | null} Maybe
 * @typedef {{name: string, full_name: string | null, variant: string | null, calls: number, timed: number,
 *   total_ns: number, estimated: boolean, share: Maybe, mean_ns: Maybe, min_ns: Maybe, p50_ns: Maybe, p99_ns: Maybe,
 *   max_ns: Maybe, gb_per_s: Maybe, histogram: number[], counters: Counters | null, no_verdict: string | null}} Kernel
 * @typedef {{name: string, depth: number, calls: number, total_ns: number, self_ns: Maybe,
 *   self_is_lower_limit: boolean, share: number, mean_ns: Maybe,
 *   min_ns: Maybe, p50_ns: Maybe, p99_ns: Maybe, max_ns: Maybe, histogram: number[]}} Zone
 * @typedef {{verdict: string, dram_gb_per_s: Maybe, dram_percent: number, compute_percent: number}} Counters
 * @typedef {{name: string, device: string, unit: string, points: number[][]}} Metric
 * @typedef {{device: string, method: string, frequency_hz: Maybe, contradictions: number,
 *   drift: {ppm: number, error_ppm: number} | null, median_error_ns: Maybe, max_error_ns: Maybe,
 *   segments: number[][][]}} Clock
 * @typedef {object} Data
 * @property {{version: string, complete: boolean, processes: number, calls: number, timed: number,
 *   total_ns: number, estimated: boolean, bytes: number, span_ns: Maybe, bound_ns: Maybe,
 *   is_aligned: boolean, abnormal_end: string | null,
 *   steps: {count: number, median_ns: number, mean_ns: number} | null}} summary
 * @property {Listed<string[]>} named_metrics
 * @property {Listed<string>} remarks
 * @property {Listed<string>} findings
 * @property {Listed<{name: string, busy_ns: number, idle_ns: number, unknown_ns: number}>} devices
 * @property {Listed<{after: string, before: string, device: string, start_ns: number,
 *   duration_ns: number, is_upper_limit: boolean, line: string | null}>} gaps
 * @property {Listed<{name: string, function: string | null, gpu_ns: number, estimated: boolean, idle_ns: number}>} lines
 * @property {Listed<{name: string, calls: number, gpu_ns: number, estimated: boolean}>} operators
 * @property {Listed<{name: string, calls: number, gpu_ns: number, estimated: boolean}>} modules
 * @property {Listed<{name: string, calls: number, gpu_ns: number, tflop_per_s: number}>} products
 * @property {Listed<{cause: string, ns: number}>} idle
 * @property {Listed<Kernel>} kernels
 * @property {Listed<Zone>} zones
 * @property {Listed<{owner: string, name: string, unit: string, calls: number, mean: Maybe, not_finite: number}>} numbers
 * @property {{step_ns: Maybe, lanes: {name: string, device: string, depth: Maybe, cells: number[]}[]}} queues
 * @property {Listed<Metric>} metrics
 * @property {Listed<Clock>} clocks
 * @property {Listed<string>} topology
 */

/** @param {string} selector */
const select = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {Data} */
const data = JSON.parse(select("#data").textContent ?? "");

/**
 * Strings become text nodes, so that no name is ever parsed as markup.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const PALETTE = ["#4374e8", "#ee8434", "#1fa987", "#d9508a", "#8a63d9", "#d3a418", "#2ba6cf", "#d8553f", "#76a935", "#a9714b"];

/** @param {number} row */
const colourOf = (row) => PALETTE[row] ?? `hsl(${(row * 137.5) % 360} 28% 58%)`;

/**
 * Darker than the kernels' colours, so that no zone is taken for a kernel.
 * @param {number} row
 */
const zoneColourOf = (row) => `hsl(${(215 + row * 137.5) % 360} 32% 42%)`;

/** @param {string} name */
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {number} value */
const count = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });

/** @param {number} fraction */
const percent = (fraction) => `${(fraction * 100).toFixed(1)}%`;

/**
 * @param {number} value
 * @param {string[]} units each a thousand times the one before
 * @param {number} [step] the difference that has to show; without it, three digits do
 */
function scaled(value, units, step) {
  let unit = 0;
  while (Math.abs(value) / 1000 ** unit >= 999.5 && unit + 1 < units.length) unit += 1;
  const shown = value / 1000 ** unit;
  const last = step === undefined ? Math.abs(shown) / 99.95 : step / 1000 ** unit;
  const decimals = unit === 0 ? 0 : Math.min(9, Math.max(0, Math.ceil(-Math.log10(last) - 1e-9)));
  return `${shown.toFixed(decimals)} ${units[unit]}`;
}

/**
 * @param {Maybe} ns
 * @param {number} [step]
 */
const duration = (ns, step) => (ns === null ? "–" : scaled(ns, ["ns", "µs", "ms", "s"], step));

/** @param {number} size */
const bytes = (size) => scaled(size, ["B", "kB", "MB", "GB", "TB"]);

/**
 * Sizes a canvas for the screen's density, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function penOf(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Draws round times along the top of a plot, with a line down from each.
 * @param {CanvasRenderingContext2D} pen
 * @param {{from: number, to: number}} view
 * @param {{left: number, width: number, height: number}} plot
 */
function drawTimeAxis(pen, { from, to }, { left, width, height }) {
  const rough = Math.max(1, ((to - from) * 110) / width);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
  for (let index = 0; index <= width / 100; index += 1) {
    const ns = (Math.ceil(from / step) + index) * step;
    const x = Math.round(left + ((ns - from) / (to - from)) * width);
    if (ns > to) break;
    pen.fillStyle = themed("line");
    pen.fillRect(x, 2, 1, height - 2);
    pen.fillStyle = themed("muted");
    const text = ns === 0 ? "0" : duration(ns, step);
    if (x + 5 + pen.measureText(text).width <= left + width) pen.fillText(text, x + 5, 9);
  }
}

/**
 * Calls `draw` now, and again whenever the width of `canvas` or the theme changes.
 * @param {HTMLCanvasElement} canvas
 * @param {() => void} draw
 */
function keepDrawn(canvas, draw) {
  let width = canvas.clientWidth;
  new ResizeObserver(() => {
    if (width !== canvas.clientWidth) requestAnimationFrame(draw);
    width = canvas.clientWidth;
  }).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  draw();
}
