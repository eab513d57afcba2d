// Charts, on uPlot.
"use strict";

const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const PALETTE = 7;
const FAINT = 0.3;
const REACH = { mouse: 6, touch: 16, pen: 10 }; // pixels from a pointer, within which it finds a spike

const line = (name, width, rest) => ({ stroke: colour(name), width, points: { show: false }, ...rest });

function axis(rest) {
  const grid = { stroke: colour("grid"), width: 1 };
  return { stroke: colour("muted"), font: "11px system-ui, sans-serif", grid, ticks: { show: false }, ...rest };
}

/** A uPlot that follows its box's width and the colour scheme, and cleans up once it has left the page. */
function plot(box, options, data) {
  const size = () => ({ width: box.clientWidth, height: box.clientHeight });
  const chart = new uPlot({ ...size(), legend: { show: false }, padding: [8, 20, 0, 0], ...options }, data, box);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.onchange = () => chart.redraw(false, true);
  const watcher = new ResizeObserver(() => {
    if (box.isConnected) return chart.setSize(size());
    watcher.disconnect();
    scheme.onchange = null;
    chart.destroy();
  });
  watcher.observe(box);
  return chart;
}

/** The chart's row numbers, with null wherever samples are missing, so that no line bridges a silence. */
function rowsWithGaps({ time, count }) {
  const steps = time.slice(1).map((next, row) => (next - time[row]) / count[row]);
  const interval = steps.toSorted((a, b) => a - b)[steps.length >> 1] ?? 60;
  const rows = time.flatMap((_, row) => (steps[row] > 4 * interval ? [row, null] : [row]));
  return { rows, interval, x: rows.map((row, index) => time[row] ?? time[rows[index - 1]] + interval) };
}

function timeLabels(_chart, ticks, _axis, _space, step) {
  const label = (time) => (step < 60 ? clock.second(time) : clock.minute(time));
  return ticks.map((time) => (step >= 86400 || label(time) === "00:00" ? clock.day(time) : label(time)));
}

/** One chart over time. `scene` is shared with its neighbours: {chart, rows, x, from, to, incidents, marks, pinned}. */
class TimeChart {
  constructor(title, events = {}) {
    this.events = events;
    this.title = el("h3", title);
    this.readout = el(".readout");
    this.box = el(".plot");
    this.node = el("figure.chart", el("figcaption", this.title, this.readout), this.box);
  }

  draw(scene) {
    this.scene = scene;
    const data = [scene.x, ...this.columns().map((column) => scene.rows.map((row) => column[row] ?? null))];
    this.plot ??= plot(this.box, this.options(), data);
    this.plot.setData(data);
  }

  options() {
    const { hover, pin, zoom } = this.events;
    const timeAt = (chart, left) => chart.posToVal(left, "x");
    const aim = (chart, { offsetX, pointerType }) =>
      aimedAt(this.scene, timeAt(chart, offsetX), timeAt(chart, REACH[pointerType] ?? REACH.mouse) - timeAt(chart, 0));
    // A finger never leaves a chart as a mouse does, so it only pins.
    const listen = (chart) =>
      Object.assign(chart.over, {
        onpointermove: (event) => event.pointerType !== "touch" && hover(aim(chart, event)),
        onpointerleave: () => hover(null),
        onclick: (event) => pin(aim(chart, event)),
      });
    return {
      ...this.lines(),
      tzDate: (time) => uPlot.tzDate(new Date(time * 1000), clock.zone),
      scales: { x: { range: () => [this.scene.from, this.scene.to] }, y: { range: (_, ...ends) => this.range(...ends) } },
      axes: [
        axis({ values: timeLabels, size: 26, space: 70 }),
        axis({ values: (_c, ticks, _a, _s, step) => ticks.map((tick) => amount(tick, step * 5)), size: 52, space: 26 }),
      ],
      cursor: { show: !!hover, y: false, points: { show: false }, sync: { key: "time" }, drag: { setScale: false } },
      hooks: {
        drawClear: [(chart) => this.shade(chart)],
        draw: [(chart) => this.mark(chart)],
        ready: hover ? [listen] : [],
        setSelect: [
          (chart) => {
            const { left, width } = chart.select;
            chart.setSelect({ width: 0 }, false);
            if (width > 8 && chart.cursor.event) zoom(timeAt(chart, left), timeAt(chart, left + width));
          },
        ],
      },
    };
  }

  stripe({ ctx, bbox }, from, to, name, height = bbox.height) {
    if (to < this.scene.from || from > this.scene.to) return;
    const span = this.scene.to - this.scene.from;
    const [left, right] = [from, to].map((time) => Math.min(1, Math.max(0, (time - this.scene.from) / span)) * bbox.width);
    ctx.save();
    ctx.fillStyle = colour(name)();
    ctx.fillRect(bbox.left + left, bbox.top, Math.max(right - left, 1.5 * devicePixelRatio), height);
    ctx.restore();
  }

  shade(chart) {
    const { time, verdict } = this.scene.chart;
    for (let row = 0, first = 0; row < time.length; row++) {
      if (verdict[row + 1] === verdict[row]) continue;
      const unjudged = verdict[row] === WARMING || verdict[row] === MAINTENANCE;
      if (unjudged) this.stripe(chart, time[first], time[row + 1] ?? time[row], "unjudged");
      first = row + 1;
    }
    for (const { kind, metrics, started_at, resolved_at, severity } of this.scene.incidents) {
      if (kind === "trend" && !metrics.some(({ name }) => name === this.name)) continue; // days long, and one metric's affair
      this.stripe(chart, seconds(started_at), resolved_at ? seconds(resolved_at) : Infinity, `${severity}-shade`);
    }
  }

  mark(chart) {
    for (const { start, end } of this.scene.marks) this.stripe(chart, start, end, "labelled", 5 * devicePixelRatio);
    if (this.scene.pinned != null) this.stripe(chart, this.scene.pinned, this.scene.pinned, "pin");
  }
}

class MetricChart extends TimeChart {
  constructor(name, events) {
    super(name, events);
    this.name = name;
  }

  get metric() {
    return this.scene.chart.metrics.find(({ name }) => name === this.name);
  }

  columns() {
    return ["high", "low", "max", "min"].map((bound) => this.metric[bound]);
  }

  lines() {
    // A sample between two gaps has no line, so it gets a dot.
    const filter = (chart, series) =>
      chart.data[series].flatMap((value, at, all) => (value != null && all[at - 1] == null && all[at + 1] == null ? [at] : []));
    const value = line("value", 1.4, { points: { show: false, filter, size: 3, fill: colour("value") } });
    return {
      series: [{}, line("band", 0), line("band", 0), value, line("value", 1)],
      bands: [
        { series: [1, 2], fill: colour("band") },
        { series: [3, 4], fill: colour("envelope") },
      ],
    };
  }

  range(low, high) {
    if (low == null) return [0, 1];
    const margin = (high - low || Math.abs(high) || 1) * 0.08;
    return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
  }

  read(row) {
    const { min, max, low, high } = this.metric;
    const step = high[row] - low[row] || Infinity;
    patch(
      this.readout,
      el(outside(this.metric, row) ? "b.strange" : "b", max[row] == null ? "no value" : between(min[row], max[row], step)),
      high[row] != null && el("span.key.usual", `usual ${between(low[row], high[row])}`),
    );
  }
}

class ScoreChart extends TimeChart {
  columns() {
    const { score, detectors } = this.scene.chart;
    return [...detectors.map((each) => each.score), score];
  }

  /** Linear up to the threshold and logarithmic beyond, so that a wild score does not flatten the rest. */
  options() {
    const { threshold } = this.scene.chart;
    const options = super.options();
    const splits = (_chart, _axis, _low, high) =>
      (high < 3 * threshold ? [0, 0.5, 1, 2] : high < 30 * threshold ? [0, 1, 3, 10] : [0, 1, 10, 100, 1e4, 1e6])
        .map((times) => times * threshold)
        .filter((tick) => tick <= high);
    Object.assign(options.scales.y, { distr: 4, asinh: threshold });
    Object.assign(options.axes[1], { splits, filter: (_chart, ticks) => ticks, values: (_chart, ticks) => ticks.map((tick) => amount(tick)) });
    return options;
  }

  lines() {
    const parts = this.scene.chart.detectors.map((_, index) => line(`part${index % PALETTE}`, 1, { alpha: FAINT }));
    return { series: [{}, ...parts, line("ink", 1.6)] };
  }

  range(_low, high) {
    return [0, 1.15 * Math.max(high ?? 0, 1.3 * this.scene.chart.threshold)];
  }

  mark(chart) {
    super.mark(chart);
    const { ctx, bbox } = chart;
    const y = chart.valToPos(this.scene.chart.threshold, "y", true);
    ctx.save();
    ctx.fillStyle = colour("critical")();
    const dash = 5 * devicePixelRatio;
    for (let x = 0; x < bbox.width - dash; x += 2 * dash) ctx.fillRect(bbox.left + x, y, dash, devicePixelRatio);
    ctx.restore();
  }

  /** Bring out one detector's line, or with the same one again, none. */
  choose(index) {
    this.chosen = index === this.chosen ? null : index;
    const alpha = (each) => (this.chosen == null ? FAINT : each === this.chosen ? 1 : 0.06);
    this.plot.series.slice(1, -1).forEach((series, each) => (series.alpha = alpha(each)));
    this.plot.redraw(false);
    this.read(this.row);
  }

  read(row) {
    this.row = row;
    const { score, detectors, threshold } = this.scene.chart;
    const choice = (index) => ({ "data-key": index, "aria-pressed": `${index === this.chosen}`, onclick: () => this.choose(index) });
    patch(
      this.readout,
      el(score[row] >= threshold ? "b.strange" : "b", decimal(score[row])),
      el("span.key.threshold", `threshold ${amount(threshold)}`),
      detectors.map((each, index) => el(`button.key.part${index % PALETTE}`, choice(index), `${each.name} ${decimal(each.score[row])}`)),
    );
  }
}

/** The stretch of time that shows an incident with its surroundings. */
function around(incident, { x, interval }) {
  const start = seconds(incident.started_at);
  const end = incident.resolved_at ? seconds(incident.resolved_at) : Math.max(x.at(-1), seconds(incident.opened_at), incident.kind === "silence" ? source.clock : 0);
  const margin = Math.max(end - start, 90 * interval);
  return { from: start - margin, to: Math.max(end, Math.min(end + margin / 2, x.at(-1))) + interval };
}

/** Scores as multiples of the threshold, which is the dotted line. The top is infinity. */
function sparkline(scores) {
  const y = (score) => (23 - (22 * Math.max(score, 0)) / (Math.max(score, 0) + 1)).toFixed(1);
  const x = (index) => ((index * 96) / Math.max(scores.length - 1, 1)).toFixed(1);
  const steps = scores.map((score, at) => (score == null ? "" : `${scores[at - 1] == null ? "M" : "L"}${x(at)} ${y(score)}`));
  return el(
    "svg.spark",
    { viewBox: "0 0 96 24", "aria-hidden": "true" },
    el("path.limit", { d: "M0 12H96" }),
    el("path", { d: steps.join("") }),
  );
}
