// The report: the packed answers as the source, and its overview page.
"use strict";

const ROWS = 15;
const packed = JSON.parse(document.getElementById("packed").textContent);

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const contains = (text, search = "") => text.toLowerCase().includes(search.toLowerCase());

const source = {
  incidents({ search, limit = ROWS, ...fields }) {
    const wanted = (each) =>
      Object.entries(fields).every(([name, value]) => each[name] === value) && contains(`${each.host ?? ""} ${each.summary}`, search);
    const [open, resolved] = [this.all.open.filter(wanted), this.all.resolved.filter(wanted)];
    return { open: open.slice(0, limit), resolved: resolved.slice(0, limit), open_count: open.length, resolved_count: resolved.length };
  },
  async host(name) {
    const index = this.hosts.findIndex((host) => host.name === name);
    if (index < 0) throw new Error(`no host is named ${name}`);
    return { host: this.hosts[index], chart: await unpack(packed.charts[index]) };
  },
};

/** Precision, recall and F1 as the threshold moves. */
function curveChart(box, readout, curve, threshold) {
  const names = { precision: "Precision", recall: "Recall", f1: "F1" };
  const data = ["threshold", ...Object.keys(names)].map((name) => curve[name].toReversed());
  const best = data[3].indexOf(Math.max(...data[3]));
  const read = (at) =>
    patch(
      readout,
      el("b", `${at === best ? "best F1 " : ""}at ${decimal(data[0][at])}`),
      Object.values(names).map((name, index) => el(`span.key.part${index}`, `${name} ${decimal(data[index + 1][at])}`)),
      el("span.key.threshold", `in use ${amount(threshold)}`),
    );
  const top = Math.max(5 * threshold, 1.2 * data[0][best]);
  const mark = ({ ctx, bbox, valToPos }) => {
    ctx.fillStyle = colour("critical")();
    ctx.fillRect(valToPos(threshold, "x", true), bbox.top, devicePixelRatio, bbox.height);
  };
  plot(
    box,
    {
      series: [{}, ...Object.keys(names).map((_, index) => line(`part${index}`, 2))],
      scales: { x: { time: false, range: () => [0, top] }, y: { range: [0, 1.02] } },
      axes: [axis({ size: 26 }), axis({ size: 52 })],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      hooks: { setCursor: [(chart) => read(chart.cursor.idx ?? best)], drawAxes: [mark] },
    },
    data,
  );
  read(best);
}

function qualityCard(main, { measures, curve }, threshold) {
  const [box, readout] = [el(".plot"), el(".readout")];
  const figures = measures.map(([title, value]) => el("", el("dt", title), el("dd", amount(value))));
  const figure = el("figure.chart", el("figcaption", el("h3", "Threshold curve"), readout), box);
  const card = panel("Against the labels", "labelled samples only: one by one, then page by page", el(".spotlight", el("dl", figures), figure));
  main.append(card);
  if (curve.threshold.length) curveChart(box, readout, curve, threshold);
  return card;
}

function overviewPage(main, { title, hosts, incidents, quality, first, clock: last }) {
  const all = [...incidents.open, ...incidents.resolved];
  const samples = hosts.reduce((sum, host) => sum + host.samples, 0);
  const warming = hosts.filter(({ state }) => state === "warming").length;
  const top = el(
    ".tiles",
    tile("Pages", whole(all.filter(({ parent, severity }) => !parent && severity !== "info").length), `${plural(all.length, "incident")}, ${whole(incidents.open_count)} still open`),
    tile("Hosts", whole(hosts.length), warming ? `${whole(warming)} still warming up at the end` : "all warmed up"),
    tile("Samples", whole(samples), "scored"),
    samples > 0 && tile("Period", duration(last - first), `${clock.short(first)} to ${clock.short(last)}`),
  );
  main.append(el(".title", el("h1", title)), top);
  const spot = spotlight();
  main.append(spot.node);
  const worst = all.toSorted((a, b) => b.score - a.score)[0];
  const card = quality && qualityCard(main, quality, hosts[0]?.threshold ?? 1);
  const lists = main.appendChild(el(".columns"));
  const ranked = hosts.toSorted((a, b) => b.score - a.score);
  return () => {
    const place = here();
    const { search, limit = ROWS } = place;
    const found = ranked.filter(({ name }) => contains(name, search));
    for (const node of [top, card]) if (node) node.hidden = !!search;
    spot.show(search ? null : worst);
    document.title = `${title} · outlierd`;
    patch(
      lists,
      incidentPanel("Incidents", source.incidents({ search, limit }), last, place),
      hostPanel("highest score first", found.slice(0, limit), found.length, place),
    );
  };
}

unpack(packed.overview).then((overview) => {
  clock.use(overview.timezone);
  Object.assign(source, { hosts: overview.hosts, all: overview.incidents, clock: overview.clock });
  start(
    (main) => overviewPage(main, overview),
    (refresh, { status }) => {
      patch(status, badge("ended", "replay report"), el("span.wide", `times in ${clock.zone}`));
      refresh();
    },
  );
});
