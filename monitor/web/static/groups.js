// The groups, and one group's members against their band.
"use strict";

function groupRow({ name, size, why, counts, incidents }) {
  const state = incidents ? badge("incident", plural(incidents, "incident")) : !counts && el("span.tag", "by name only");
  return el(
    "a.row.group-row",
    { href: link({ group: name }), "data-key": name },
    el(".what", el(".line", el("b", name), state), el(".summary", sentence(why))),
    el(".when", plural(size, "host")),
  );
}

function groupsPage(main) {
  const body = main.appendChild(el(""));
  return async () => {
    const place = here();
    const { groups, matches } = await source.groups({ search: place.search ?? "", limit: place.limit ?? LISTED });
    if (place.search !== here().search) return;
    const none = place.search ? "No group matches." : "No hosts share a role, a label or the stem of their names.";
    patch(body, panel("Groups", whole(matches), rows(place, groups.map(groupRow), none), more(place, groups.length, matches)));
  };
}

/** A value as a dot beside its peers' band, which takes the middle half. One that is far out stays at the edge. */
function inBand(value, { median, low, high }) {
  const known = value != null && high != null;
  const offset = known && (value - median) / ((value > median ? high - median : median - low) || 1);
  const dot = `M${(48 + 24 * Math.max(-1.85, Math.min(1.85, offset))).toFixed(1)} 7h0`;
  const strip = known && el("svg.strip", { viewBox: "0 0 96 14", "aria-hidden": "true" }, el("path.band", { d: "M24 7H72" }), el("path.dot", { d: dot }));
  return el(Math.abs(offset) > 1 ? "td.strange" : "td", strip, amount(value));
}

function membersPanel({ group, metrics, members }, place) {
  const heading = ({ name, median, low, high }) => el("th", el("b", name), el("", high == null ? `median ${amount(median)}` : `peers' band ${between(low, high)}`));
  const row = ({ name, values }) =>
    el("tr", { "data-key": name }, el("th", el("a", { href: link({ host: name }) }, name)), values.map((value, at) => inBand(value, metrics[at])));
  const table = el("table", el("thead", el("tr", el("th", "Host"), metrics.map(heading))), el("tbody.rows", { "data-key": `${place.limit}` }, members.map(row)));
  const why = el("p.why", `${sentence(group.why)} The charts are of their medians.`);
  return panel("Members", `${plural(group.size, "host")}, furthest out first`, why, el(".members", table), more(place, members.length, group.size));
}
