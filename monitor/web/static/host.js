// One host's charts, with or without an incident in focus.
"use strict";

const SPANS = { "1 h": 3600, "6 h": 21600, "1 day": 86400, "1 week": 604800, All: Infinity };
const FIRST_CHARTS = 12;

/** Why a row did or did not page, in words. */
function verdictAt(chart, row, incidents) {
  const { score, threshold, verdict, metrics, time } = chart;
  const odd = metrics.filter((metric) => outside(metric, row)).map(({ name }) => name);
  const names = odd.slice(0, 3).join(", ") + (odd.length > 3 ? ` and ${odd.length - 3} more` : "");
  const range = odd.length ? `Outside the usual range: ${names}.` : "Every metric was in its usual range.";
  const against = `${decimal(score[row])} against a threshold of ${amount(threshold)}`;
  const during = ({ opened_at, resolved_at }) => seconds(opened_at) <= time[row] && !(seconds(resolved_at) <= time[row]);
  if (verdict[row] === WARMING) return [badge("warming", "warming up"), "No page: the host was still being learned."];
  if (verdict[row] === MAINTENANCE) return [badge("maintenance"), "No page: the host was in a maintenance window."];
  const open = incidents.filter(during);
  if (open.length && open.every(({ severity }) => severity === "info")) {
    return [badge("info"), `No page: it is part of an incident that is only on record. It scored ${against}. ${range}`];
  }
  if (!(score[row] >= threshold) && open.some(({ kind }) => kind === "trend")) {
    return [badge("incident"), `Part of a trend, which pages for its steady climb and not for its score of ${decimal(score[row])}.`];
  }
  if (verdict[row] === INCIDENT || open.length) {
    const check = open.find(({ check, severity }) => check && severity !== "info")?.check;
    return [badge("incident"), `Part of an incident${check ? `, found by the ${check} check` : ""}. It scored ${against}. ${range}`];
  }
  if (verdict[row] === RAISED) {
    return [badge("warning", "raised"), `No page: it scored ${against}, but was not strange enough for long enough. ${range}`];
  }
  return [badge("normal"), `No page: it scored ${against}. ${range}`];
}

/** The row that holds the sample nearest to a moment, or in a gap, the row before. */
function rowAt({ chart, interval }, moment) {
  return Math.max(0, chart.time.findLastIndex((start) => start <= moment + interval / 2));
}

/** A host's charts, zoomed and inspected together. */
class Charts {
  constructor(place) {
    this.pinned = place.at ? Number(place.at) : null;
    this.charts = [];
    this.limit = FIRST_CHARTS;
    this.events = {
      hover: (time) => this.inspect(time),
      pin: (time) => this.change({ pinned: time }),
      zoom: (from, to) => this.change({ span: { from, to } }),
    };
    this.spans = el(".segments");
    this.verdict = el(".verdict");
    this.slider = el("input", { type: "range", "aria-label": "Moment to inspect" });
    this.slider.oninput = () => this.change({ pinned: Number(this.slider.value) });
    this.list = el(".charts");
    this.rest = el("");
    const hint = el("span.aside.wide", "Point at a moment to inspect it, click to pin it, drag to zoom.");
    this.node = el("section.card", el("header", this.spans, hint), el(".inspector", this.verdict, this.slider), this.list, this.rest);
  }

  change(state) {
    Object.assign(this, state).draw();
    if ("pinned" in state) history.replaceState(null, "", link({ ...here(), at: this.scene.pinned }));
  }

  update(chart, incidents, focus) {
    Object.assign(this, { data: { chart, incidents, ...rowsWithGaps(chart) }, focus }).draw();
  }

  stretch() {
    const { x, interval } = this.data;
    const span = (this.span ??= this.focus ? "Incident" : this.pinned != null || !source.live ? "All" : "1 day");
    if (span === "Incident") return around(this.focus, this.data);
    return span.from ? span : { from: Math.max(x.at(-1) - SPANS[span], x[0] - interval), to: x.at(-1) };
  }

  draw() {
    const { chart } = this.data;
    const stretch = this.stretch();
    const moment = this.pinned ?? (this.span === "Incident" ? seconds(this.focus.opened_at) : null);
    this.scene = { ...this.data, ...stretch, pinned: moment && chart.time[rowAt(this.data, moment)] };
    const choice = (span) => el("button", { "aria-pressed": `${span === this.span}`, onclick: () => this.change({ span }) }, span);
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
    const { chart, incidents, from, to, interval, pinned } = this.scene;
    const moment = hovered ?? pinned ?? to;
    const row = rowAt(this.scene, moment);
    const merged = chart.count[row] > 1 && el("span.aside", `extremes of ${plural(chart.count[row], "sample")}`);
    const [label, words] = verdictAt(chart, row, incidents);
    const gap = moment < chart.time[0] - 2 * interval || moment > chart.time[row] + (chart.count[row] + 3) * interval;
    const nearest = gap && el("span.aside", `no sample is kept for ${clock.short(moment)}`);
    patch(this.verdict, el(".line", el("b", clock.full(chart.time[row])), label, merged, nearest), el("", words));
    Object.assign(this.slider, { min: from, max: to, step: Math.max(interval, (to - from) / 500), value: moment });
    for (const each of this.charts) each.read(row);
  }
}

/** The incident that most needs a look, beside the chart of the metric most to blame. */
function spotlight() {
  const [story, figure] = [el(""), el("")];
  const node = el("section.card.spotlight", { hidden: "" }, story, figure);
  let drawn;
  async function show(incident) {
    // A fleet incident borrows the chart of one of its hosts.
    const members = incident?.kind === "fleet" && (await source.incidents({ parent: incident.id, limit: 1 }));
    const example = members ? (members.open[0] ?? members.resolved[0]) : incident;
    const { chart } = example ? await source.host(example.host).catch(() => ({})) : {};
    node.hidden = !incident;
    if (!incident || !node.isConnected) return;
    const inspect = el("a.button.primary", { href: link({ incident: incident.id }) }, "Inspect");
    patch(story, incidentStory({ ...incident, metrics: incident.metrics.slice(0, 3) }, source.clock, inspect, source.live && incidentActions(incident)));
    const metric = chart?.metrics.find(({ name }) => name === example.metrics[0]?.name) ?? chart?.metrics[0];
    if (drawn?.name !== metric?.name) {
      drawn = metric && new MetricChart(metric.name);
      figure.replaceChildren(drawn?.node ?? "");
    }
    if (!drawn) return;
    patch(drawn.title, metric.name, members && ` on ${example.host}`);
    const rows = rowsWithGaps(chart);
    drawn.draw({ chart, incidents: [example], ...rows, ...around(incident, rows) });
    if (incident.resolved_at) patch(drawn.readout, el("span.key.usual", "usual range"));
    else drawn.read(chart.time.length - 1);
  }
  return { node, show };
}

/** The page of a host, or of an incident. It returns the function that refreshes it. */
function hostPage(main, place) {
  const [head, story, body, others] = [el(".title"), el(""), el(""), el("")];
  const charts = new Charts(place);
  main.append(head, story, body, others);
  return async () => {
    const { open, resolved } = place.incident ? await source.incidents({ id: place.incident }) : { open: [], resolved: [] };
    const focus = open[0] ?? resolved[0];
    const name = focus ? focus.host : place.host;
    const back = el("a.back", { href: "#" }, "Fleet");
    if (!focus && name == null) return patch(head, back, el("h1", "This incident is not known here, or no longer."));

    const [found, list] = await Promise.all([
      name == null ? {} : source.host(name).catch((error) => ({ error })),
      source.incidents({ ...(name == null ? { parent: focus.id } : { host: name }), limit: place.limit ?? 200 }),
    ]);
    if (!head.isConnected) return;
    const { host, chart, error } = found;
    const now = Math.max(source.clock, host?.last_seen ?? 0);
    document.title = `${name ?? "Fleet incident"} · outlierd`;
    patch(
      head,
      back,
      el("h1", name ?? "Whole fleet"),
      host && [hostBadges(host), tags(host.labels), source.live && el(".actions", hostActions(host))],
    );
    patch(story, focus && el("section.card", incidentStory(focus, now, source.live && incidentActions(focus))));
    patch(others, incidentPanel(name == null ? "Hosts in this incident" : "Incidents on this host", list, now, place));
    if (chart) {
      if (!charts.node.isConnected) body.replaceChildren(charts.node);
      charts.update(chart, [...list.open, ...list.resolved], focus);
    } else if (name != null) {
      body.replaceChildren(el(".card", empty(`No charts: ${error?.message ?? "no sample has come since this worker took the host"}.`)));
    }
  };
}
