// What paged, when and why, and what pages most.
"use strict";

const PERIODS = { "24 hours": 86400, "7 days": 604800, "30 days": 2592000 };
const SEVERITIES = { "All pages": "warning", "Critical only": "critical", "Pages and info": "info" };

function ranking(title, counts, placeOf) {
  const row = ([name, count]) =>
    el(
      "a.row",
      { href: link(placeOf(name)), "data-key": name },
      el("b.what", name),
      el("span.bar", el("span.info", { style: { width: percent(count / counts[0][1]) } })),
      el(".score", whole(count)),
    );
  return counts.length > 0 && panel(title, "pages", counts.map(row));
}

function historyPage(main) {
  const text = (name, placeholder) => el("input", { name, placeholder });
  const [periods, lists] = [el(".segments"), el(".columns")];
  const fields = [timeField("From", "since"), timeField("To", "until"), field("Hosts", text("pattern", "db-* or team=shop")), field("Group", text("group"))];
  const form = el("form.filters", fields, choiceField("Severity", "severity", SEVERITIES));
  main.append(el("section.card", el("header", el("h2", "History"), periods), form), lists);

  const go = (change) => location.replace(link(Object.entries({ ...here(), ...change }).filter(([, value]) => value)));
  form.onchange = ({ target: { name, type, value } }) => go({ [name]: type === "datetime-local" && value ? clock.read(value) : value.trim() });
  form.onsubmit = (event) => event.preventDefault();

  return async () => {
    const place = here();
    const { last = PERIODS["7 days"], severity = "warning", limit = LISTED, since, until, pattern, group, search } = place;
    for (const input of form.elements) {
      const value = { severity, pattern, group, since: since && clock.typed(since), until: until && clock.typed(until) }[input.name];
      if (input !== document.activeElement) input.value = value ?? "";
    }
    const period = ([title, span]) => toggle(title, !since && Number(last) === span, () => go({ last: span, since: null, until: null }));
    patch(periods, Object.entries(PERIODS).map(period));

    const list = await source.incidents({ since: since ?? (until ?? source.clock) - last, until, severity, pattern, group, search, limit });
    if (link(place) !== link(here())) return;
    patch(
      lists,
      incidentPanel(plural(list.pages, "page"), list, place),
      el(
        ".stack",
        ranking("Hosts that page most", list.top_hosts, (name) => ({ ...place, pattern: literally(name) })),
        ranking("Groups that page most", list.top_groups, (name) => ({ ...place, group: name })),
        ranking("Metrics that page most", list.top_metrics, (name) => ({ ...place, search: name })),
      ),
    );
  };
}
