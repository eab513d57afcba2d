// Incidents and hosts, as rows and cards.
"use strict";

const KINDS = { anomaly: "Anomaly", trend: "Trend", data: "Data", silence: "Silence", fleet: "Fleet" };
const ENDINGS = { new_normal: "new normal", accepted: "marked normal", maintenance: "ended by maintenance" };

const badge = (name, text = name) => el(`span.badge.${name}`, text);
const standing = (incident) =>
  incident.resolved_at ? badge("ended", ENDINGS[incident.reason] ?? incident.reason ?? "resolved") : badge(incident.severity);
const tags = (labels) => Object.entries(labels ?? {}).map(([name, value]) => el("span.tag", `${name}=${value}`));
const everyOf = ({ open, resolved }) => [...open, ...resolved];
const empty = (text) => el("p.empty", text);

const groupTag = (group) => group != null && el(source.live ? "a.tag" : "span.tag", { href: source.live && link({ group }) }, `group ${group}`);
const toggle = (title, pressed, onclick) => el("button", { "data-key": title, "aria-pressed": `${pressed}`, onclick }, title);
const subjectOf = ({ host, group }) => host ?? (group == null ? "Whole fleet" : `Group ${group}`);

/** A dead feed stops the stream's clock, so it goes by the wall's. */
function lasted({ opened_at, resolved_at, check }) {
  const now = check === "feed" || source.dead ? source.now : source.clock;
  return duration((resolved_at ? seconds(resolved_at) : now) - seconds(opened_at));
}

/** A list that stands still while it is in use, unless the address asks for another. */
function rows(place, nodes, none) {
  return nodes.length ? el(".rows", { "data-key": link({ ...place, at: "" }) }, nodes) : empty(none);
}

function panel(title, aside, ...body) {
  return el("section.card", el("header", el("h2", title), el(".aside", aside)), body);
}

function tile(title, figure, ...detail) {
  return el(".card.tile", el("h2", title), el(".figure", figure), el(".aside", detail));
}

/** A link that shows more of a list that was cut short. */
function more(place, shown, total) {
  const limit = Math.min(10000, 4 * shown);
  return shown < total && el("a.more", { href: link({ ...place, limit }), "data-key": "more" }, `Show more (${whole(shown)} of ${whole(total)})`);
}

function incidentRow(incident) {
  const { id, host, kind, summary, opened_at, paged_at, resolved_at, severity, parent, size } = incident;
  const what = host == null && size ? plural(size, "host") : kind !== "anomaly" && kind;
  return el(
    `a.row.incident-row.${resolved_at ? "ended" : severity}`,
    { href: link({ incident: id }), "data-key": id },
    el(
      ".what",
      el(".line", el("b", subjectOf(incident)), standing(incident), [resolved_at && severity, what, parent && "part of a wider incident"].map((text) => text && el("span.tag", text))),
      el(".summary", summary),
    ),
    el(".when", el("", clock.short(seconds(paged_at ?? opened_at))), el("", `${lasted(incident)}${resolved_at ? "" : " so far"}`)),
  );
}

function incidentPanel(title, list, place) {
  const all = everyOf(list);
  return panel(
    title,
    `${whole(list.open_count)} open · ${whole(list.resolved_count)} resolved`,
    rows(place, all.map(incidentRow), place.search || place.view ? "No incident matches." : "No incidents."),
    more(place, all.length, list.open_count + list.resolved_count),
  );
}

function hostBadges({ state, warm_up, frozen }) {
  const text = state === "warming" && warm_up != null ? `warming up ${percent(warm_up)}` : state === "stale" ? "no data" : state;
  return [state && badge(state, text), frozen && badge("frozen")];
}

function hostPanel(title, hosts, matches, place) {
  const row = (host) =>
    el(
      `a.row.host-row.${host.state ?? "normal"}`,
      { href: link({ host: host.name }), "data-key": host.name },
      el(".what.line", el("b", host.name), hostBadges({ ...host, state: host.state === "normal" ? null : host.state })),
      sparkline(host.recent),
      el(".score", decimal(host.score)),
    );
  const none = place.search ? "No host matches." : "No host has reported yet.";
  return panel("Hosts", title, rows(place, hosts.map(row), none), more(place, hosts.length, matches));
}

function blameTable(metrics) {
  const row = ({ name, value, expected, low, high, share, unit }) =>
    el(
      "tr",
      el("th", name),
      el("td.strange", value == null ? "missing" : withUnit(amount(value, high - low || Infinity), unit)),
      el("td.wide", withUnit(amount(expected, high - low || Infinity), unit)),
      el("td", withUnit(between(low, high), unit)),
      el("td", el("span.bar", el("span.critical", { style: { width: percent(share) } })), percent(share + 0.005)),
    );
  const head = el("tr", el("th", "Metric"), el("th", "Value"), el("th.wide", "Expected"), el("th", "Usual range"), el("th", "Blame"));
  return metrics.length > 0 && el("table", el("thead", head), el("tbody", metrics.map(row)));
}

/** What happened, when, and which metrics are to blame. */
function incidentStory(incident, ...actions) {
  const { kind, summary, started_at, opened_at, resolved_at, parent, check, fault, score, peak, labels, group, alerted } = incident;
  const facts = [
    `Began ${clock.short(seconds(started_at))}`,
    opened_at === started_at ? "caught at once" : `caught after ${duration(seconds(opened_at) - seconds(started_at))}`,
    resolved_at ? `ended ${lasted(incident)} later` : `open for ${lasted(incident)}`,
    kind === "anomaly" && (peak ? `peak score ${decimal(peak)}` : `score ${decimal(score)}`),
    check && `found by the ${check} check`,
    incident.severity === "info" && "on record only: nobody is paged",
    fault && `looks like ${fault}`,
  ];
  return el(
    ".story",
    el(".line", standing(incident), el("span.tag", KINDS[kind]), groupTag(group), tags(labels), parent && el("a", { href: link({ incident: parent }) }, "Part of a wider incident")),
    el("h2.headline", summary),
    alerted && el("p.aside", `Its last alert said: ${alerted}`),
    el("p.aside", facts.filter(Boolean).join(" · ")),
    blameTable(incident.metrics),
    el(".actions", actions),
  );
}
