// The live page: the daemon's API as the source, the fleet's page, and the refresh.
"use strict";

const REFRESH_MS = 2000;
const ROWS = 12;
const STATES = ["incident", "silent", "warming", "maintenance", "normal", "retired"];

async function request(path, query, options) {
  // Relative, so that it works under a proxy's prefix; and without any user:password, which fetch refuses.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const answer = await fetch(url, { signal: AbortSignal.timeout(20000), ...options });
  if (answer.ok) return answer.json();
  throw new Error((await answer.json().catch(() => ({}))).error ?? `HTTP ${answer.status}`);
}

const source = {
  live: true,
  incidents: (query) => request("incidents", query),
  host: (host) => request("host", { host }),
  send: (command) => request("commands", {}, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(command) }),
};

function tiles({ states, warm_up, lag, samples, rejected, workers }, { open_count, info_count }) {
  const open = open_count - info_count;
  const hosts = Object.values(states).reduce((sum, count) => sum + count, 0);
  const present = STATES.filter((state) => states[state]);
  const reasons = Object.entries(rejected).sort((a, b) => b[1] - a[1]);
  const refused = reasons.reduce((sum, [, count]) => sum + count, 0);
  const bar = (...parts) => el("span.bar", parts.map(([name, share]) => el(`span.${name}`, { style: { width: `${100 * share}%` } })));
  const unjudged = states.warming ? `${plural(states.warming, "host")} cannot page yet` : hosts ? "Every host is being judged" : "Waiting for samples";
  const quiet = hosts > (states.warming ?? 0) ? "Nothing is paging" : "No host can page yet";
  return [
    tile("Open incidents", el(open ? "span.strange" : "span", whole(open)), open ? `${plural((states.incident ?? 0) + (states.silent ?? 0), "host")} affected` : quiet, info_count > 0 && ` · ${whole(info_count)} more as info`),
    tile("Hosts", [whole(hosts), bar(...present.map((state) => [state, states[state] / hosts]))], present.map((state) => `${whole(states[state])} ${state}`).join(" · ")),
    tile("Warm-up", states.warming ? [percent(warm_up), bar(["warming", warm_up])] : hosts ? "Done" : "–", unjudged),
    tile("Lag", whole(lag), `records behind · ${amount(samples)} scored${workers.length > 1 ? ` by ${workers.length} workers` : ""}`),
    tile("Rejected", whole(refused), reasons.map(([reason, count]) => `${whole(count)} ${reason.replaceAll("_", " ")}`).join(" · ") || "Every record was usable"),
  ];
}

function steering({ maintenance, now }) {
  const row = ({ hosts, start, end }) =>
    el(
      ".row",
      el(".what", el(".line", el("b", hosts), badge("maintenance", start > now ? "planned" : "maintenance")), el(".summary", `${clock.short(start)} to ${clock.short(end)}`)),
      action("End window", { hosts }),
    );
  const buttons = ["Maintenance", "Freeze learning", "Resume learning"].map((title) => action(title, { hosts: "" }));
  return panel("Planned work", plural(maintenance.length, "window"), maintenance.map(row), el(".row.actions", buttons));
}

function fleetPage(main) {
  const [top, lists, spot] = [el(".tiles"), el(".columns"), spotlight()];
  main.append(top, spot.node, lists);
  return async (fleet) => {
    const place = here();
    const list = await source.incidents({ search: place.search ?? "", limit: place.limit ?? ROWS });
    if (place.search !== here().search) return;
    await spot.show(place.search ? null : (list.open.find(({ kind }) => kind !== "silence") ?? list.open[0] ?? list.resolved[0]));
    top.hidden = !!place.search;
    patch(top, tiles(fleet, list));
    patch(
      lists,
      incidentPanel("Incidents", list, fleet.clock, place),
      el(".stack", hostPanel("strangest first", fleet.hosts, fleet.matches, place), steering(fleet)),
    );
  };
}

let visits = 0;
let timer;

async function keepFresh(refresh, frame) {
  const visit = ++visits;
  clearTimeout(timer);
  try {
    const { search = "", limit = ROWS } = here();
    const fleet = await request("fleet", { search, limit });
    if (visit !== visits) return;
    clock.use(fleet.timezone);
    Object.assign(source, { clock: fleet.clock, now: fleet.now });
    const troubled = fleet.workers.filter(({ problem }) => problem);
    const failing = Object.entries(fleet.receivers).filter(([, { problem }]) => problem);
    const trouble = troubled.length ? "not ready" : failing.length ? "pages failing" : null;
    patch(frame.status, badge(trouble ? "warning" : "normal", trouble ?? "live"), fleet.clock > 0 && el("span.wide", `newest sample ${clock.full(fleet.clock)} ${clock.zone}`));
    patch(
      frame.notices,
      troubled.map(({ url, machine, problem }) => el("p", el("b", `Worker ${url} on ${machine}: `), problem)),
      fleet.quarantined.length > 0 && el("p", el("b", "Not watched, since scoring them failed: "), fleet.quarantined.slice(0, 20).join(", "), fleet.quarantined.length > 20 && " and more"),
      failing.map(([name, { problem, pending }]) => el("p", el("b", `Receiver ${name}: `), `${problem}; ${plural(pending, "message")} waiting`)),
    );
    await refresh(fleet);
  } catch (error) {
    patch(frame.status, badge("critical", "offline"));
    patch(frame.notices, el("p", `The monitor does not answer (${error.message}). What you see may be out of date.`));
  }
  const again = () => visit === visits && keepFresh(refresh, frame);
  // A hidden tab gets no animation frames, so it costs the daemon nothing.
  if (visit === visits) timer = setTimeout(() => requestAnimationFrame(again), REFRESH_MS);
}

// Alerts link with a query, which unlike a fragment survives a proxy's sign-in.
if (location.search) history.replaceState(null, "", location.href.replace(/\?([^#]*).*/, "#$1"));
start(fleetPage, keepFresh);
