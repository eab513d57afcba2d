// A host's or a group's charts, zoomed and inspected together.
"use strict";

const SPANS = { "1 h": 3600, "6 h": 21600, "1 day": 86400, "1 week": 604800, All: Infinity };
const FIRST_CHARTS = 12;

class Inspector {
  constructor() {
    this.charts = [];
    this.limit = FIRST_CHARTS;
    this.events = {
      hover: (time) => this.inspect(time),
      pin: (time) => this.pin(time),
      zoom: (from, to) => this.change({ span: { from, to } }),
    };
    this.spans = el(".segments");
    this.verdict = el(".verdict");
    this.slider = el("input", { type: "range", "aria-label": "Moment to inspect" });
    this.slider.oninput = () => this.pin(aimedAt(this.scene, Number(this.slider.value), this.slider.step / 2.01));
    this.list = el(".charts");
    [this.rest, this.actions] = [el(""), el(".actions")];
    const hint = el("span.aside.wide", "Point at a moment to inspect it, click to pin it, drag to zoom.");
    const header = el("header", this.spans, hint, this.actions);
    this.node = el("section.card", header, el(".inspector", this.verdict, this.slider), this.list, this.rest);
  }

  /** The address holds it, so that it can be linked to. */
  get pinned() {
    return Number(here().at) || null;
  }

  pin(moment) {
    const row = rowAt(this.scene, moment);
    const at = this.scene.chart.count[row] === 1 ? this.scene.chart.time[row] : Math.round(moment);
    history.replaceState(null, "", link({ ...here(), at }));
    this.change({ hovered: null });
  }

  /** The stretch that the reader has zoomed into, or else the half hour around the moment in hand. */
  get selection() {
    const moment = this.scene.pinned ?? this.scene.to;
    return this.span.from ? this.span : { from: moment - 900, to: Math.min(moment + 900, this.scene.end) };
  }

  change(state) {
    Object.assign(this, state).draw();
  }

  /** `marks` are labelled stretches. `now` is given if samples are overdue, so that the charts show the gap. */
  update({ chart, incidents, marks, now = 0 }, focus) {
    const end = Math.max(chart.time.at(-1) + chart.span.at(-1), now);
    this.change({ data: { chart, incidents, marks, end, ...rowsWithGaps(chart) }, focus });
  }

  stretch() {
    const { x, interval, end } = this.data;
    const span = (this.span ??= this.focus ? "Incident" : this.pinned != null || !source.live ? "All" : "1 day");
    if (span === "Incident") return around(this.focus, this.data);
    return span.from ? span : { from: Math.max(end - SPANS[span], x[0] - interval), to: end };
  }

  draw() {
    const { chart } = this.data;
    const stretch = this.stretch();
    const pinned = this.pinned ?? (this.span === "Incident" ? seconds(this.focus.paged_at ?? this.focus.opened_at) : null);
    this.scene = { ...this.data, ...stretch, pinned };
    const choice = (span) => toggle(span, span === this.span, () => this.change({ span }));
    patch(this.spans, this.focus && choice("Incident"), Object.keys(SPANS).map(choice));

    const all = chart.metrics.map(({ name }) => name).sort(new Intl.Collator("en", { numeric: true }).compare);
    // Where not all fit, those that were lately in trouble come first.
    const suspects = this.focus?.metrics ?? (all.length > FIRST_CHARTS ? this.data.incidents.flatMap(({ metrics }) => metrics.slice(0, 1)) : []);
    const blamed = suspects.map(({ name }) => name).filter((name) => all.includes(name));
    const names = [...new Set([...blamed, ...all])].slice(0, this.limit);
    const layout = JSON.stringify([names, chart.detectors.map(({ name }) => name)]);
    if (layout !== this.layout) {
      this.layout = layout;
      this.charts = names.map((name) => new MetricChart(name, this.events));
      this.charts.splice(3, 0, new ScoreChart("Score", this.events));
      this.list.replaceChildren(...this.charts.map(({ node }) => node));
    }
    const showAll = el("button.more", { onclick: () => this.change({ limit: Infinity }) }, `Show all ${all.length} metrics`);
    patch(this.rest, names.length < all.length && showAll);
    for (const each of this.charts) each.scene = this.scene;
    for (const each of this.charts) each.draw(this.scene);
    this.inspect(this.hovered);
  }

  inspect(hovered) {
    this.hovered = hovered;
    const { chart, marks, from, to, interval, pinned } = this.scene;
    const moment = hovered ?? pinned ?? to;
    const row = rowAt(this.scene, moment);
    const merged = chart.count[row] > 1 && el("span.aside", `extremes of ${plural(chart.count[row], "sample")} in ${duration(chart.span[row])}`);
    const labels = marks.filter(({ start, end }) => start <= moment && moment <= end).map(({ title }) => badge("labelled", title));
    const [label, words] = verdictAt(this.scene, row, moment);
    const time = clock.full(chart.count[row] === 1 ? chart.time[row] : moment);
    patch(this.verdict, el(".line", el("b", time), label, labels, merged), el("", words));
    Object.assign(this.slider, { min: from, max: to, step: Math.max(interval, (to - from) / 500), value: moment });
    for (const each of this.charts) each.read(row);
  }
}
