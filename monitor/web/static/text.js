// Elements and words. Data reaches the page only as text nodes and attribute values, never as markup.
"use strict";

/** el("a.row", {href}, "text", child): the attributes are optional, and empty children are skipped. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  if (classes.length) node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style") Object.assign(node.style, value);
      else if (name.startsWith("on")) node[name] = value;
      else if (value != null && value !== false) node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(3).filter(Boolean));
  return node;
}

const HOLD_MS = 60000;
let usedAt = -Infinity;
for (const type of ["pointermove", "keydown"]) addEventListener(type, () => (usedAt = performance.now()));

/**
 * Make `parent` hold these children, touching only what differs, so that a refresh keeps focus and selection.
 * A child with a `data-key` stays the same element wherever it moves. In `.rows` that are in use, none moves or goes.
 */
function patch(parent, ...children) {
  const [old, focused] = [[...parent.childNodes], document.activeElement];
  const keyed = Map.groupBy(old, (node) => node.dataset?.key);
  let wanted = [...el("", children).childNodes].map((node) => renewed(keyed.get(node.dataset?.key)?.shift(), node));
  if (parent.matches(".rows:is(:hover, :focus-within)") && performance.now() < usedAt + HOLD_MS) {
    for (const node of new Set(old).difference(new Set(wanted))) node.classList.add("outdated");
    wanted = [...new Set([...old, ...wanted])];
  }
  for (const node of new Set(old).difference(new Set(wanted))) node.remove();
  wanted.forEach((node, index) => node !== parent.childNodes[index] && parent.insertBefore(node, parent.childNodes[index] ?? null));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

/** The old node, brought up to date, if it can stand for the new one. */
function renewed(old, node) {
  if (old?.nodeName !== node.nodeName) return node;
  const same = old.cloneNode().isEqualNode(node.cloneNode());
  if (!same && node.dataset?.key == null) return node;
  if (node instanceof Text) return old;
  for (const { name } of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of same ? [] : node.attributes) old.setAttribute(name, value);
  old.onclick = node.onclick;
  patch(old, [...node.childNodes]);
  return old;
}

const link = (place) => `#${new URLSearchParams(place)}`;
const seconds = (iso) => Date.parse(iso) / 1000;
const whole = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const some = (names, count, most) => names.slice(0, most).join(", ") + (count > most ? ` and ${whole(count - most)} more` : "");
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const percent = (share) => `${Math.floor(share * 100)}%`;
const decimal = (score) => (score == null ? "–" : score.toFixed(score < 10 ? 2 : score < 100 ? 1 : 0));

/** 12.3M, with more digits where a difference of `step` would not show. */
function amount(value, step = Infinity) {
  if (value == null) return "–";
  const needed = Math.ceil(Math.log10(Math.abs(value) / step)) + 1;
  const digits = Math.min(7, Math.max(3, needed || 0));
  if (Math.abs(value) >= 1e15) return value.toExponential(2);
  const unit = Math.abs(value) < 1e4 ? 0 : Math.floor(Math.log10(Math.abs(value)) / 3);
  return Number((value / 1000 ** unit).toPrecision(digits)) + ["", "k", "M", "G", "T"][unit];
}

/** 52 MB/s, 98% or 1.2k/s. */
function withUnit(text, unit = "") {
  return /^\p{L}/u.test(unit) ? text.replace(/[kMGT]?$/, (prefix) => ` ${prefix}${unit}`) : text + unit;
}

function between(low, high, step = high - low || Infinity) {
  return [...new Set([amount(low, step), amount(high, step)])].join(" – ");
}

function duration(span) {
  if (span < 90) return `${Math.max(0, Math.round(span))} s`;
  if (span < 5400) return `${Math.round(span / 60)} min`;
  return span < 172800 ? `${Number((span / 3600).toFixed(1))} h` : `${Math.round(span / 86400)} days`;
}

/** Times are shown in the configured zone, which is the one that hosts' habits follow. */
const clock = {
  use(zone) {
    if (zone === this.zone) return;
    const format = (options, locale = "en-GB") => {
      const { format } = new Intl.DateTimeFormat(locale, { timeZone: zone, hourCycle: "h23", ...options });
      return (time) => format(time * 1000);
    };
    const day = { day: "numeric", month: "short" };
    const minute = { hour: "2-digit", minute: "2-digit" };
    Object.assign(this, {
      zone,
      day: format(day),
      minute: format(minute),
      second: format({ timeStyle: "medium" }),
      short: format({ ...day, ...minute }),
      full: format({ dateStyle: "medium", timeStyle: "long" }),
      iso: format({ dateStyle: "short", timeStyle: "short" }, "sv-SE"), // Swedish dates are ISO 8601
    });
  },
  between({ start, end }) {
    return `${this.short(start)} to ${this.short(end)}`;
  },
  /** As an input of the type datetime-local holds it. */
  typed(time) {
    return this.iso(time).replace(" ", "T");
  },
  /** The reverse. The second step is for an offset that changes near that time. */
  read(text) {
    const step = (guess) => guess + seconds(`${text}Z`) - seconds(`${this.typed(guess)}Z`);
    return step(step(seconds(`${text}Z`)));
  },
};
