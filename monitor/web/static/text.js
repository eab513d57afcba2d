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

/** Make `parent` hold these children, touching only what differs, so that a refresh keeps focus and selection. */
function patch(parent, ...children) {
  const wanted = [...el("", children).childNodes];
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, ...node.childNodes);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const link = (place) => `#${new URLSearchParams(place)}`;
const seconds = (iso) => Date.parse(iso) / 1000;
const whole = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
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
    const format = (options) => {
      const { format } = new Intl.DateTimeFormat("en-GB", { timeZone: zone, hourCycle: "h23", ...options });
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
      full: format({ dateStyle: "medium", timeStyle: "medium" }),
    });
  },
};
