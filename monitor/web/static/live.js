// The live page: the daemon's API as the source, the fleet's page, and the refresh.
"use strict";

const REFRESH_MS = 2000;
const ROWS = 12;
const STATES = ["incident", "silent", "stale", "warming", "maintenance", "normal", "gone", "retired"];

async function request(path, query, options) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  // Relative, so that it works under a proxy's prefix; and without any user:password, which fetch refuses.
  const url = new URL(`api/${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const headers = { "Content-Type": "application/json", "X-Requested-With": "fetch" };
  const answer = await fetch(url, { headers, signal: AbortSignal.timeout(20000), ...options });
  if (answer.ok) return answer.json();
  const { error = `HTTP ${answer.status}` } = await answer.json().catch(() => ({}));
  throw Object.assign(new Error(error), { status: answer.status });
}

const source = {
  live: true,
  incidents: (query) => request("incidents", query),
  host: (host, incident) => request("host", { host, incident }),
  groups: (query) => request("groups", query),
  group: (group, incident, limit = 0) => request("group", { group, incident, limit }),
  rules: (query) => request("rules", query),
  marks: feedbackOn,
  post: (path, command) => request(path, {}, { method: "POST", body: JSON.stringify(command) }),
};

function tiles({ states, warm_up, lag, samples, rejected, workers }, { open_count, info_count }) {
  const open = open_count - info_count;
  const hosts = Object.values(states).reduce((sum, count) => sum + count, 0);
  const present = STATES.filter((state) => states[state]);
  const reasons = Object.entries(rejected).sort((a, b) => b[1] - a[1]);
  const refused = reasons.reduce((sum, [, count]) => sum + count, 0);
  const bar = (...parts) => el("span.bar", parts.map(([name, share]) => el(`span.${name}`, { style: { width: `${100 * share}%` } })));
  const unjudged = source.dead ? "No sample is arriving" : states.warming ? `${plural(states.warming, "host")} still being learned` : hosts ? "Every host is being judged" : "Waiting for samples";
  const affected = (states.incident ?? 0) + (states.silent ?? 0) + (states.stale ?? 0);
  const quiet = hosts > (states.warming ?? 0) ? "Nothing is paging" : "No host can page yet";
  return [
    tile("Open incidents", el(open ? "span.strange" : "span", whole(open)), open ? `${plural(affected, "host")} affected` : quiet, info_count > 0 && ` · ${whole(info_count)} more as info`),
    tile("Hosts", [whole(hosts), bar(...present.map((state) => [state, states[state] / hosts]))], present.map((state) => `${whole(states[state])} ${state}`).join(" · ")),
    tile("Warm-up", states.warming ? [percent(warm_up), bar(["warming", warm_up])] : hosts ? "Done" : "–", unjudged),
    tile("Lag", whole(lag), `records behind · ${amount(samples)} scored${workers.length > 1 ? ` by ${workers.length} workers` : ""}`),
    tile("Rejected", whole(refused), reasons.map(([reason, count]) => `${whole(count)} ${reason.replaceAll("_", " ")}`).join(" · ") || "Every record was usable"),
  ];
}

function fleetPage(main) {
  const [top, lists, spot] = [el(".tiles"), el(".columns"), spotlight()];
  main.append(top, spot.node, lists);
  return async (fleet) => {
    const place = here();
    const [list, rules] = await Promise.all([source.incidents({ search: place.search, limit: place.limit ?? ROWS }), source.rules({ limit: FEW_RULES })]);
    if (place.search !== here().search) return;
    await spot.show(place.search ? null : (list.open.find(({ kind }) => kind !== "silence") ?? list.open[0] ?? list.resolved[0]));
    top.hidden = !!place.search;
    patch(top, tiles(fleet, list));
    patch(
      lists,
      incidentPanel("Incidents", list, place),
      el(".stack", hostPanel("strangest first", fleet.hosts, fleet.matches, place), rulesPanel(rules, { limit: FEW_RULES }, newRules())),
    );
  };
}

let visits = 0;
let timer;

function showHealth({ status, notices }, { workers, receivers, quarantined, dead_feed, clock: newest }) {
  const troubled = workers.filter(({ problem }) => problem);
  const failing = Object.entries(receivers).filter(([, { problem }]) => problem);
  const trouble = troubled.length ? "not ready" : failing.length ? "pages failing" : !newest && "waiting";
  const state = dead_feed ? badge("critical", "no data") : badge(trouble ? "warning" : "normal", trouble || "live");
  patch(status, state, newest > 0 && el("span.wide", `newest sample ${clock.full(newest)}`));
  patch(
    notices,
    dead_feed && el("p", el("a", { href: link({ incident: dead_feed }) }, el("b", "The feed is dead: ")), "no sample is arriving, so no host is being judged."),
    troubled.map(({ url, machine, problem }) => el("p", el("b", `Worker ${url} on ${machine}: `), problem)),
    quarantined.length > 0 && el("p", el("b", "Not watched, since scoring them failed: "), some(quarantined, quarantined.length, 20)),
    failing.map(([name, { problem, pending }]) => el("p", el("b", `Receiver ${name}: `), `${problem}; ${plural(pending, "message")} waiting`)),
  );
}

/** Only a monitor that gives no answer of its own is offline. */
function showFailure({ status, notices }, error) {
  const signIn = el("button", { onclick: () => location.reload() }, "Sign in");
  const [text, ...words] =
    error.status === 401 ? ["signed out", "The token was refused, and may have been changed. ", signIn]
    : error.status ? ["error", `The monitor answered: ${error.message}.`]
    : ["offline", `The monitor does not answer (${error.message}).`];
  patch(status, badge("critical", text));
  patch(notices, el("p", words, " What you see may be out of date."));
}

async function keepFresh(frame, refresh) {
  const visit = ++visits;
  clearTimeout(timer);
  try {
    const { search = "", limit = ROWS } = here();
    const fleet = await request("fleet", { search, limit });
    if (visit !== visits) return;
    clock.use(fleet.timezone);
    Object.assign(source, { clock: fleet.clock, now: fleet.now, dead: !!fleet.dead_feed });
    showHealth(frame, fleet);
    await refresh(fleet);
  } catch (error) {
    showFailure(frame, error);
  }
  const again = () => visit === visits && keepFresh(frame, refresh);
  // A hidden tab gets no animation frames, so it costs the daemon nothing.
  if (visit === visits) timer = setTimeout(() => requestAnimationFrame(again), REFRESH_MS);
}

// Alerts link with a query, which unlike a fragment survives a proxy's sign-in.
if (location.search) history.replaceState(null, "", location.href.replace(/\?([^#]*).*/, "#$1"));
start({ Fleet: fleetPage, Groups: groupsPage, History: historyPage, Rules: rulesPage }, keepFresh);
