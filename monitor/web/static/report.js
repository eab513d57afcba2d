// The report: the packed answers as the source, and its overview page.
"use strict";

const ROWS = 15;
const packed = JSON.parse(document.getElementById("packed").textContent);

function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** As the live page's search: each word is part of the text, a whole term, or a pattern for the name. */
function finds(search = "", name, terms = [], text = "") {
  const pattern = (word) => new RegExp(`^${word.replace(/[^\w*?]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", ".")}$`, "i");
  const holds = (word) => `${name} ${text}`.toLowerCase().includes(word) || [name, ...terms].some((each) => pattern(word).test(each));
  return search.toLowerCase().split(",").some((part, index) => (!index || part.trim()) && part.split(/\s+/).every(holds));
}

const termsOf = ({ id, severity, kind, group, labels }) => [id, severity, kind, `group=${group}`, ...Object.entries(labels).flatMap((pair) => [pair[1], pair.join("=")])];

const source = {
  incidents({ search, limit = ROWS, ...fields }) {
    const wanted = (each) =>
      Object.entries(fields).every(([name, value]) => each[name] === value) && finds(search, each.host ?? "", termsOf(each), each.summary);
    const [open, resolved] = [this.all.open.filter(wanted), this.all.resolved.filter(wanted)];
    return { open: open.slice(0, limit), resolved: resolved.slice(0, limit), open_count: open.length, resolved_count: resolved.length };
  },
  async host(name) {
    const index = this.hosts.findIndex((host) => host.name === name);
    if (index < 0) throw new Error(`no host is named ${name}`);
    return { host: this.hosts[index], chart: await unpack(packed.charts[index]) };
  },
  group: () => Promise.reject(new Error("a report has those of the hosts only")),
  marks(name) {
    const own = this.labelled.filter(({ host }) => host === name);
    return own.map((each) => ({ ...each, title: `labelled incident, ${each.caught ? "caught" : "missed: no new page"}` }));
  },
};

function missRow({ host, start, end, score, metrics }) {
  const blamed = metrics.map(({ name, value, low, high }) => `${name} ${amount(value)} (usual ${between(low, high)})`);
  return el(
    "a.row.miss-row",
    { href: link({ host, at: seconds(start) }) },
    el(".what", el("b", host), el(".summary", score == null ? "not scored" : [`top score ${decimal(score)}`, ...blamed].join(" · "))),
    el(".when", el("", clock.short(seconds(start))), el("", duration(seconds(end) - seconds(start)))),
  );
}

/** It names no threshold: another one would have learned from other samples, which only a replay of its own can show. */
function qualityCard({ measures, misses }, place) {
  const figures = measures.map(([title, value]) => el("", el("dt", title), el("dd", amount(value))));
  const advice = el("p.why", "Labelled incidents are marked along the top of each chart. For the pages and catches of other thresholds, run ", el("code", "outlierd tune"), ".");
  const shown = misses.slice(0, place.limit ?? ROWS);
  return el(
    ".columns",
    panel("Against the labels", "labelled samples only", el("dl", figures), advice),
    panel("Missed incidents", whole(misses.length), rows(place, shown.map(missRow), "None was missed."), more(place, shown.length, misses.length)),
  );
}

function overviewPage(main, { title, hosts, incidents, quality, first, clock: last }) {
  const all = everyOf(incidents);
  const samples = hosts.reduce((sum, host) => sum + host.samples, 0);
  const warming = hosts.filter(({ state }) => state === "warming").length;
  const top = el(
    ".tiles",
    tile("Pages", whole(incidents.pages), `${plural(all.length, "incident")}, ${whole(incidents.open_count)} still open`),
    tile("Hosts", whole(hosts.length), warming ? `${whole(warming)} still warming up at the end` : "all warmed up"),
    tile("Samples", whole(samples), "scored"),
    samples > 0 && tile("Period", duration(last - first), `${clock.short(first)} to ${clock.short(last)}`),
  );
  main.append(el(".title", el("h1", title)), top);
  const spot = spotlight();
  main.append(spot.node);
  const worst = all.toSorted((a, b) => !!b.paged_at - !!a.paged_at || (b.peak ?? 0) - (a.peak ?? 0))[0];
  const card = main.appendChild(el(""));
  const lists = main.appendChild(el(".columns"));
  const ranked = hosts.toSorted((a, b) => b.score - a.score);
  return () => {
    const place = here();
    const { search, limit = ROWS } = place;
    const found = ranked.filter(({ name }) => finds(search, name) || source.incidents({ host: name, search }).open_count);
    top.hidden = !!search;
    patch(card, quality && !search && qualityCard(quality, place));
    spot.show(search ? null : worst);
    document.title = `${title} · outlierd`;
    patch(
      lists,
      incidentPanel("Incidents", source.incidents({ search, limit }), place),
      hostPanel("highest score first", found.slice(0, limit), found.length, place),
    );
  };
}

unpack(packed.overview).then((overview) => {
  clock.use(overview.timezone);
  const { hosts, incidents, peaks, quality } = overview;
  for (const incident of everyOf(incidents)) incident.peak = peaks[incident.id];
  Object.assign(source, { hosts, all: incidents, labelled: quality?.labelled ?? [], clock: overview.clock, now: overview.clock });
  start({ Overview: (main) => overviewPage(main, overview) }, ({ status }, refresh) => {
    patch(status, badge("ended", "replay report"));
    refresh();
  });
});
