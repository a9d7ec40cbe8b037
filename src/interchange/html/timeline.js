/**
 * @typedef {{start: number, length: number, busy: number, count: number, row: number}} Cell
 * @typedef {{top: number, height: number, name: string, detail: string, cells?: Cell[],
 *   holdsZones?: boolean, metric?: Metric}} Lane
 */

const AXIS_HEIGHT = 22;
const ZONE_HEIGHT = 30;

/** @param {number[]} numbers */
function unpackCells(numbers) {
  /** @type {Cell[]} */
  const cells = [];
  for (let at = 0, start = 0; at < numbers.length; at += 5) {
    const [since, length, busy, count, row] = numbers.slice(at, at + 5);
    cells.push({ start: (start += since), length, busy, count, row });
  }
  return cells;
}

/** Every queue and every metric, on one axis that zooms. */
class Timeline {
  canvas = /** @type {HTMLCanvasElement} */ (select("#timeline canvas"));
  /** @type {Lane[]} */
  lanes = [];
  height = AXIS_HEIGHT;
  whole = { from: Infinity, to: -Infinity };

  constructor() {
    const laneHeight = Math.max(30, Math.min(64, 400 / data.queues.lanes.length)) | 0;
    for (const { name, device, depth, cells } of data.queues.lanes) {
      const holdsZones = depth !== null;
      const detail = holdsZones ? `zones, level ${depth + 1}` : device;
      this.addLane({ name, detail, holdsZones, cells: unpackCells(cells) }, holdsZones ? ZONE_HEIGHT : laneHeight);
    }
    for (const metric of data.metrics.items) {
      this.addLane({ name: metric.name.replaceAll("_", " "), detail: metric.device, metric }, 40);
    }
    const commands = this.lanes.flatMap((lane) => lane.cells ?? []);
    const times = commands.length
      ? commands.flatMap((cell) => [cell.start, cell.start + cell.length])
      : data.metrics.items.flatMap((metric) => metric.points.map(([ns]) => ns));
    for (const ns of times) {
      this.whole = { from: Math.min(this.whole.from, ns), to: Math.max(this.whole.to, ns + 1) };
    }
    this.view = this.whole;
    select("#timeline").hidden = times.length === 0;
    if (times.length === 0) return;
    this.listen();
    keepDrawn(this.canvas, () => this.draw());
  }

  /**
   * @param {Omit<Lane, "top" | "height">} lane
   * @param {number} height
   */
  addLane(lane, height) {
    this.lanes.push({ ...lane, top: this.height, height });
    this.height += height + 6;
  }

  get plot() {
    const left = Math.round(Math.min(210, this.canvas.clientWidth / 4));
    return { left, width: Math.max(1, this.canvas.clientWidth - left), height: this.height - 6 };
  }

  /** @param {number} clientX */
  timeAt(clientX) {
    const { left, width } = this.plot;
    const x = clientX - this.canvas.getBoundingClientRect().left - left;
    return this.view.from + (x / width) * (this.view.to - this.view.from);
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  show(from, span) {
    span = Math.min(Math.max(span, 20), this.whole.to - this.whole.from);
    from = Math.max(this.whole.from, Math.min(from, this.whole.to - span));
    this.view = { from, to: from + span };
    this.draw();
  }

  /**
   * @param {number} factor
   * @param {number} [around]
   */
  zoom(factor, around = (this.view.from + this.view.to) / 2) {
    const { from, to } = this.view;
    factor = Math.max(factor, 20 / (to - from));
    this.show(around - (around - from) * factor, (to - from) * factor);
  }

  /** @param {number} fraction of the view */
  pan(fraction) {
    const span = this.view.to - this.view.from;
    this.show(this.view.from + fraction * span, span);
  }

  listen() {
    const { canvas } = this;
    const reset = () => this.show(this.whole.from, Infinity);
    select("#zoom-in").onclick = () => this.zoom(1 / 3);
    select("#zoom-out").onclick = () => this.zoom(3);
    select("#zoom-reset").onclick = canvas.ondblclick = reset;
    canvas.onwheel = (event) => {
      // Over the names, and with nothing left to zoom out of, the wheel scrolls the page.
      const isWhole = this.view.to - this.view.from >= this.whole.to - this.whole.from;
      if (event.offsetX < this.plot.left || (isWhole && event.deltaY > 0)) return;
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / this.plot.width);
      else this.zoom(1.003 ** (event.deltaY * (event.deltaMode ? 30 : 1)), this.timeAt(event.clientX));
    };
    canvas.onkeydown = ({ key }) => {
      if (key === "+" || key === "w") this.zoom(0.7);
      if (key === "-" || key === "s") this.zoom(1.4);
      if (key === "ArrowLeft" || key === "a") this.pan(-0.15);
      if (key === "ArrowRight" || key === "d") this.pan(0.15);
    };
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointerleave = () => (select("#tip").hidden = true);
    canvas.onpointermove = (event) => {
      if (event.buttons) this.pan(-event.movementX / this.plot.width);
      const tip = select("#tip");
      tip.textContent = event.buttons || event.offsetX < this.plot.left ? "" : this.describe(event);
      tip.hidden = !tip.textContent;
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
      tip.style.top = `${event.clientY + 16}px`;
    };
  }

  /** @param {PointerEvent} event */
  describe({ clientX, offsetY }) {
    const lane = this.lanes.find(({ top, height }) => offsetY >= top && offsetY < top + height);
    const ns = this.timeAt(clientX);
    const pixel = (this.view.to - this.view.from) / this.plot.width;
    if (lane?.metric) {
      const point = lane.metric.points.findLast(([start]) => start <= ns);
      return point ? `${lane.name}\n${range(lane.metric, point[1], point[2])}` : "";
    }
    const near = (/** @type {number} */ reach) =>
      lane?.cells?.filter(({ start, length }) => start - reach <= ns && ns <= start + length + reach) ?? [];
    const cells = near(0).length ? near(0) : near(2 * pixel);
    if (cells.length === 0) return "";
    const cell = cells.reduce((a, b) => (a.busy >= b.busy ? a : b));
    const [rows, noun, other] = lane?.holdsZones ? [data.zones, "zones", "zone"] : [data.kernels, "commands", "kernel"];
    const name = (rows.items[cell.row]?.name ?? `another ${other}`).slice(0, 300);
    const when = `at ${duration(cell.start, Math.max(1, pixel))}`;
    return cell.count === 1
      ? `${name}\n${duration(cell.length)} ${when}`
      : `${count(cell.count)} ${noun} take ${duration(cell.busy)} ${when}\nThe longest is ${name}`;
  }

  draw() {
    const pen = penOf(this.canvas, this.height - 6);
    const { left, width } = this.plot;
    pen.fillStyle = themed("lane");
    for (const { top, height } of this.lanes) pen.fillRect(left, top, width, height);
    drawTimeAxis(pen, this.view, this.plot);
    for (const { name, detail, top, height } of this.lanes) {
      pen.fillStyle = themed("ink");
      pen.fillText(fitted(pen, name, left - 12), 0, top + height / 2 - 7);
      pen.fillStyle = themed("muted");
      pen.fillText(fitted(pen, detail, left - 12), 0, top + height / 2 + 8);
    }
    pen.translate(left, 0);
    pen.rect(0, 0, width, this.height);
    pen.clip();
    for (const lane of this.lanes) {
      if (lane.cells) this.drawCommands(pen, lane, lane.cells);
      if (lane.metric) this.drawMetric(pen, lane, lane.metric);
    }
    const step = data.queues.step_ns;
    const isBlurred = step !== null && step * 200 > this.view.to - this.view.from;
    select("#timeline-hint").textContent = [
      `${duration(this.view.to - this.view.from)} shown`,
      isBlurred
        ? `commands within ${duration(step)} are merged; export with --from and --to to see each`
        : "scroll to zoom, drag to move; where commands crowd, height is busy time",
      ...(data.metrics.omitted ? [`${data.metrics.omitted} more metrics do not fit`] : []),
    ].join(" · ");
  }

  /**
   * A command is a box where there is room. The rest add to the columns that they lie in.
   * @param {CanvasRenderingContext2D} pen
   * @param {Lane} lane
   * @param {Cell[]} cells
   */
  drawCommands(pen, { top, height, holdsZones }, cells) {
    const [rows, colour] = holdsZones ? [data.zones, zoneColourOf] : [data.kernels, colourOf];
    const { width } = this.plot;
    const { from, to } = this.view;
    const scale = width / (to - from);
    const COLUMN = 2;
    /** @type {Map<number, number>[]} for each column, the busy part by row */
    const columns = Array.from({ length: Math.ceil(width / COLUMN) }, () => new Map());
    const shown = cells.filter((cell) => cell.start <= to && cell.start + cell.length >= from);
    const isSparse = shown.length <= width;
    for (const cell of shown) {
      const [x, end] = [(cell.start - from) * scale, (cell.start + cell.length - from) * scale];
      if (cell.count === 1 && (isSparse || end - x >= 3)) {
        const [shownX, shownWidth] = [Math.max(x, 0), Math.min(end, width) - Math.max(x, 0)];
        pen.fillStyle = colour(cell.row);
        pen.beginPath();
        pen.roundRect(shownX, top, Math.max(0.75, shownWidth - 0.5), height, shownWidth > 8 ? 2 : 0);
        pen.fill();
        pen.fillStyle = "#fff";
        const name = shownWidth > 36 && rows.items[cell.row]?.name;
        if (name) pen.fillText(fitted(pen, name, shownWidth - 10), shownX + 5, top + height / 2);
        continue;
      }
      const density = cell.busy / Math.max(cell.length, 1);
      const last = Math.min(end / COLUMN, columns.length - 1);
      for (let column = Math.max(0, Math.floor(x / COLUMN)); column <= last; column += 1) {
        const inside = Math.min(end / COLUMN, column + 1) - Math.max(x / COLUMN, column);
        columns[column].set(cell.row, (columns[column].get(cell.row) ?? 0) + inside * density + 1e-9);
      }
    }
    columns.forEach((parts, column) => {
      const busy = [...parts.values()].reduce((a, b) => a + b, 0);
      const tall = Math.max(2, Math.min(1, busy) * height);
      let bottom = top + height;
      for (const [row, part] of [...parts].sort(([a], [b]) => a - b)) {
        pen.fillStyle = colour(row);
        pen.fillRect(column * COLUMN, bottom, COLUMN, (-tall * part) / busy);
        bottom -= (tall * part) / busy;
      }
    });
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {Lane} lane
   * @param {Metric} metric
   */
  drawMetric(pen, { top, height }, metric) {
    const { width } = this.plot;
    const { from, to } = this.view;
    const low = Math.min(...metric.points.map((point) => point[1]));
    const high = Math.max(...metric.points.map((point) => point[2]));
    const xOf = (/** @type {number} */ ns) => Math.max(-9, Math.min(width + 9, ((ns - from) / (to - from)) * width));
    const yOf = (/** @type {number} */ value) =>
      top + height - 4 - (high > low ? (value - low) / (high - low) : 0.5) * (height - 8);
    pen.beginPath();
    metric.points.forEach(([ns, least, most], index) => {
      pen.lineTo(xOf(ns), yOf(least));
      pen.lineTo(xOf(ns), yOf(most));
      pen.lineTo(xOf(metric.points[index + 1]?.[0] ?? Infinity), yOf(most));
    });
    pen.strokeStyle = pen.fillStyle = themed("accent");
    pen.lineWidth = 1.25;
    pen.stroke();
    pen.lineTo(width + 9, top + height);
    pen.lineTo(xOf(metric.points[0][0]), top + height);
    pen.globalAlpha = 0.12;
    pen.fill();
    const text = range(metric, low, high);
    const textWidth = pen.measureText(text).width;
    pen.globalAlpha = 0.85;
    pen.fillStyle = themed("card");
    pen.fillRect(width - textWidth - 12, top + height - 19, textWidth + 9, 16);
    pen.globalAlpha = 1;
    pen.fillStyle = themed("muted");
    pen.fillText(text, width - textWidth - 8, top + height - 10);
  }
}

/**
 * @param {Metric} metric
 * @param {number} low
 * @param {number} high
 */
function range({ unit }, low, high) {
  const values = low === high ? [low] : [low, high];
  return unit === "B" ? values.map(bytes).join(" to ") : `${values.map(count).join(" to ")} ${unit}`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} width
 */
function fitted(pen, text, width) {
  const head = text.slice(0, 400);
  const whole = pen.measureText(head).width;
  if (whole <= width) return head;
  let kept = Math.floor((head.length * width) / whole);
  while (kept > 0 && pen.measureText(`${head.slice(0, kept)}…`).width > width) kept -= 1;
  return `${head.slice(0, kept)}…`;
}
