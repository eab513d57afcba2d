// The page of a host or a group, with or without an incident in focus.
"use strict";

const LISTED = 50;
const CHARTED = 2000; // incidents

/** The incident that most needs a look, beside the chart of the metric most to blame. */
function spotlight() {
  const [story, figure] = [el(""), el("")];
  const node = el("section.card.spotlight", { hidden: "" }, story, figure);
  let drawn;

  /** An incident of many hosts borrows the chart of one of them, or else has its group's. */
  async function illustrate(incident) {
    if (incident.host != null) return { example: incident, ...(await source.host(incident.host, incident.id)) };
    const [member] = everyOf(await source.incidents({ parent: incident.id, limit: 1 }));
    return member ? illustrate(member) : { example: incident, ...(incident.group && (await source.group(incident.group, incident.id))) };
  }

  async function show(incident) {
    const { example, chart } = incident ? await illustrate(incident).catch(() => ({})) : {};
    node.hidden = !incident;
    if (!incident || !node.isConnected) return;
    const inspect = el("a.button.primary", { href: link({ incident: incident.id }), "data-key": "inspect" }, "Inspect");
    patch(story, incidentStory({ ...incident, metrics: incident.metrics.slice(0, 3) }, inspect, source.live && incidentActions(incident)));
    const metric = chart?.metrics.find(({ name }) => name === example.metrics[0]?.name) ?? chart?.metrics[0];
    if (drawn?.name !== metric?.name) {
      drawn = metric && new MetricChart(metric.name);
      figure.replaceChildren(drawn?.node ?? "");
    }
    if (!drawn) return;
    patch(drawn.title, metric.name, incident.host == null && (example.host == null ? `, median of ${example.group}` : ` on ${example.host}`));
    const rows = rowsWithGaps(chart);
    drawn.draw({ chart, incidents: [example], marks: [], ...rows, ...around(incident, rows) });
    if (incident.resolved_at) patch(drawn.readout, el("span.key.usual", "usual range"));
    else drawn.read(example.kind === "silence" ? null : chart.time.length - 1);
  }
  return { node, show };
}

/** All that the page of a place shows. It is about a `host`, a `group`, or with neither, the whole fleet. */
async function gather(place) {
  const [focus] = place.incident ? everyOf(await source.incidents({ id: place.incident })) : [];
  const { host, group } = focus ?? place;
  if (!focus && host == null && group == null) return null;
  const subject = host != null ? { host } : group != null ? { group } : null;
  const limit = place.limit ?? LISTED;
  const asked = subject && (host != null ? source.host(host, focus?.id) : source.group(group, focus?.id, limit));
  const [found, own, list, rules] = await Promise.all([
    asked?.catch((error) => ({ error })),
    subject && source.incidents({ ...subject, ...(host == null && { kind: "fleet" }), limit: CHARTED }),
    source.incidents({ ...(focus && host == null ? { parent: focus.id } : subject), limit }),
    source.live && source.rules({ ...subject, ...(focus && { incident: focus.id }), limit: CHARTED }),
  ]);
  const others = own ? everyOf(own).filter(({ id }) => id !== focus?.id) : [];
  return { focus, subject, found: found ?? {}, incidents: focus ? [focus, ...others] : others, list, rules };
}

/** It returns the function that refreshes it. */
function detailPage(main) {
  const [head, story, inForce, members, body, others] = [el(".title"), el(""), el(""), el(""), el(""), el("")];
  const inspector = new Inspector();
  main.append(head, story, inForce, ...(here().incident ? [body, members] : [members, body]), others);
  return async () => {
    const place = here();
    const all = await gather(place);
    if (!head.isConnected) return;
    const back = el("a.back", { href: "#" }, "Fleet");
    if (!all) return patch(head, back, el("h1", "This incident is not known here, or no longer."));

    const { focus, subject, found, incidents, list, rules } = all;
    const { host, group, chart, error } = found;
    const name = subject?.host ?? subject?.group ?? "Whole fleet";
    document.title = `${name} · outlierd`;
    patch(
      head,
      back,
      el("h1", name),
      host && [hostBadges(host), groupTag(host.group), tags(host.labels), source.live && el(".actions", hostActions(host))],
      group && [el("span.tag", "group"), tags(group.labels), el(".actions", groupActions(group))],
    );
    patch(story, focus && el("section.card", incidentStory(focus, source.live && incidentActions(focus))));
    patch(inForce, rules?.count > 0 && rulesPanel(rules, { limit: FEW_RULES, ...subject }));
    patch(members, group && membersPanel(found, place));
    const many = focus && focus.host == null;
    patch(others, (!many || everyOf(list).length > 0) && incidentPanel(many ? "In this incident" : `Incidents on ${name}`, list, place));
    if (chart?.time.length) {
      if (!inspector.node.isConnected) body.replaceChildren(inspector.node);
      const overdue = source.live && !focus && { silent: source.clock, gone: source.clock, stale: source.now }[host?.state];
      inspector.update({ chart, incidents, marks: source.marks(subject.host, rules), now: overdue || 0 }, focus);
      patch(inspector.actions, source.live && host && missedAction(host.name, inspector));
    } else if (subject) {
      body.replaceChildren(el(".card", empty(`No charts: ${error?.message ?? "no sample has been scored yet"}.`)));
    }
  };
}
