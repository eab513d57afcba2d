// The rules in force: windows, freezes, retirements and feedback.
"use strict";

const FEW_RULES = 6;
const RULES = {
  maintenance: { title: "maintenance", tone: "maintenance", undone: "The window ends, and its hosts page and learn again. One that has died meanwhile is missed within minutes." },
  freeze: { title: "frozen", tone: "frozen", undone: "Its hosts go by the other freezes, or with none, learn again." },
  retire: { title: "retired", tone: "retired", undone: "Its hosts are expected to report again." },
  accept: { title: "marked normal", tone: "normal", undone: "The like of that incident pages again, and its label is dropped." },
  missed: { title: "should have paged", tone: "labelled", undone: "The label is dropped." },
};

function ruleRow(rule) {
  const { id, command, hosts, host, incident, start, frozen, note, given_at, stretches = [] } = rule;
  const { title, tone } = RULES[command];
  const text = frozen === false ? "learning" : command === "maintenance" && start > source.now ? "planned" : title;
  const href = incident ? link({ incident }) : host && link({ host, ...(start && { at: start }) });
  const stretch = start != null ? rule : stretches[0];
  const facts = [stretch && clock.between(stretch), command !== "missed" && touched(rule), given_at && `given ${clock.short(given_at)}`, id];
  return el(
    ".row.rule-row",
    { "data-key": id },
    el(
      ".what",
      el(".line", el(href ? "a" : "span", { href }, el("b", hosts ?? host ?? "An incident of many hosts")), badge(tone, text)),
      note && el(".note", note),
      el(".summary", facts.filter(Boolean).join(" · ")),
    ),
    action("Undo", rule),
  );
}

function rulesPanel({ rules, count }, { limit, ...subject }, ...rest) {
  const shown = rules.slice(0, limit);
  const all = more({ view: "rules", ...subject }, shown.length, count);
  return panel("Rules in force", whole(count), shown.map(ruleRow), all, rest);
}

const newRules = () => el(".row.actions", ["Maintenance", "Freeze learning", "Resume learning"].map((title) => action(title, { hosts: "" })));

function rulesPage(main) {
  const body = main.appendChild(el(""));
  return async () => {
    const { host, group, limit = LISTED } = here();
    const query = { limit, ...(host && { host }), ...(group && { group }) };
    patch(body, rulesPanel(await source.rules(query), query, newRules()));
  };
}

/** The stretches of a host's charts that an operator has labelled. */
function feedbackOn(host, { rules }) {
  const stretches = (rule) => (rule.command === "missed" ? [rule] : (rule.stretches ?? []));
  return rules.flatMap((rule) => stretches(rule).filter((each) => each.host === host).map((each) => ({ ...each, title: RULES[rule.command].title })));
}
