// The frame around every page. The address's fragment says which page, so each one can be linked to.
// live.js and report.js each provide `source` and their views.
"use strict";

const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Build the frame and follow the address. `views` are pages by title, home first. `visit` shows a page's content. */
function start(views, visit) {
  const search = el("input", { type: "search", placeholder: "Search the fleet", "aria-label": "Search" });
  const [status, tabs, zone] = [el(".status"), el(".segments"), el("span.aside.zone")];
  const [notices, main] = [el(".notices", { role: "status" }), el("main")];
  const icon = el("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
  const brand = el("a.brand", { href: "#" }, icon, "outlierd");
  document.body.append(el("nav", brand, search, status), el(".tabs", tabs, zone), notices, main);

  const titles = Object.keys(views);
  const left = new Map(); // where the reader was on each page, for when they come back
  let shown, refresh, resume;
  history.scrollRestoration = "manual";

  function navigate() {
    const { view, host, incident, group, search: words = "" } = here();
    const title = titles.find((each) => each.toLowerCase() === view) ?? ((host ?? incident ?? group) == null ? titles[0] : null);
    const page = title ?? JSON.stringify([host, incident, group]);
    if (search.value !== words) search.value = words;
    const tab = (each, index) =>
      el("a.button", { href: index ? link({ view: each.toLowerCase() }) : "#", "aria-current": each === title && "page", "data-key": each }, each);
    patch(tabs, titles.length > 1 && titles.map(tab));
    if (page !== shown) {
      left.set(shown, { top: scrollY, href: main.contains(document.activeElement) && document.activeElement.getAttribute("href") });
      [shown, resume] = [page, !words && left.get(page)];
      document.title = "outlierd";
      main.replaceChildren();
      scrollTo(0, 0);
      refresh = (views[title] ?? detailPage)(main);
    }
    const own = refresh;
    visit({ status, notices }, async (...data) => {
      patch(zone, `Times in ${clock.zone}`);
      await own(...data);
      if (!resume || own !== refresh) return;
      [...main.querySelectorAll("a")].find((each) => each.getAttribute("href") === resume.href)?.focus({ preventScroll: true });
      scrollTo(0, resume.top);
      resume = null;
    });
  }
  search.oninput = () => {
    const { search: before, ...place } = here();
    const kept = ["groups", "history"].includes(place.view) ? place : {};
    history[before ? "replaceState" : "pushState"](null, "", link({ ...kept, ...(search.value && { search: search.value }) }));
    navigate();
  };
  addEventListener("hashchange", navigate);
  navigate();
}
