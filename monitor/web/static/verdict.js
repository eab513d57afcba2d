// What became of a moment, in words. The incidents have the last word, so that this never contradicts an alert.
"use strict";

const [WARMING, NORMAL, RAISED, INCIDENT, MAINTENANCE] = [0, 1, 2, 3, 4];

const outside = ({ min, max, low, high }, row) =>
  max[row] != null && high[row] != null && (max[row] > high[row] || min[row] < low[row]);

const distance = ({ time, span }, row, moment) => Math.max(time[row] - moment, moment - time[row] - span[row], 0);

/** The row that holds the sample of that moment, or null if there was none. */
function rowAt({ chart, interval, incidents }, moment) {
  const before = Math.max(0, chart.time.findLastIndex((start) => start <= moment));
  const row = distance(chart, before + 1, moment) < distance(chart, before, moment) ? before + 1 : before;
  // A merged row can bridge a silence, or a gap that was none.
  const [start, span, count] = [chart.time[row], chart.span[row], chart.count[row]];
  if (span > 2 * count * interval && start + interval < moment && moment < start + span - interval) return null;
  const silent = ({ kind, started_at, resolved_at }) =>
    kind === "silence" && seconds(started_at) + interval < moment && !(seconds(resolved_at) <= moment);
  if (count > 1 && incidents.some(silent)) return null;
  return distance(chart, row, moment) <= 0.75 * interval ? row : null;
}

/** What a pointer means: the strangest sample within its reach, if any is strange, and else the moment itself. */
function aimedAt({ chart }, moment, reach) {
  const { time, span, score, verdict, metrics } = chart;
  const strange = (row) => [RAISED, INCIDENT].includes(verdict[row]) || metrics.some((metric) => outside(metric, row));
  const near = [...time.keys()].filter((row) => distance(chart, row, moment) <= reach && strange(row));
  const [row] = near.sort((a, b) => score[b] - score[a] || distance(chart, a, moment) - distance(chart, b, moment));
  return row == null ? moment : Math.min(Math.max(moment, time[row]), time[row] + span[row]);
}

/** The incidents that were open at any time in a stretch. */
function openIn(incidents, from, to) {
  const overlaps = (opened, resolved) => opened <= to + 0.001 && (!(resolved <= from + 0.001) || from <= opened + 0.001);
  return incidents.filter(({ opened_at, resolved_at }) => overlaps(seconds(opened_at), seconds(resolved_at)));
}

function ofIncidents(open, rest) {
  const paged = open.find(({ severity }) => severity !== "info");
  if (!paged) return [badge("info"), `No page: it is part of an incident that is only on record. ${rest}`];
  if (paged.kind === "silence") return [badge("silent"), `Part of a silence, which paged at ${clock.short(seconds(paged.paged_at))}.`];
  if (paged.kind === "trend") return [badge("incident"), `Part of a trend, which pages for its steady climb, whatever the score. ${rest}`];
  return [badge("incident"), `Part of an incident${paged.check ? `, found by the ${paged.check} check` : ""}. ${rest}`];
}

/** A badge and a sentence. `row` is that of the moment. */
function verdictAt({ chart, incidents }, row, moment) {
  const [from, to] = row == null ? [moment, moment] : [chart.time[row], chart.time[row] + chart.span[row]];
  const open = openIn(incidents, Math.min(from, moment), Math.max(to, moment));
  const coming = incidents.find((each) => each.paged_at && seconds(each.started_at) <= to && from < seconds(each.paged_at));
  const later = coming && `It led to a page at ${clock.short(seconds(coming.paged_at))}.`;
  if (row == null) {
    const [label, words] = open.length ? ofIncidents(open, "") : [badge("ended", "no sample"), later ?? ""];
    return [label, `No sample is known for this moment. ${words}`];
  }

  const { score, threshold, verdict, metrics } = chart;
  const odd = metrics.filter((metric) => outside(metric, row)).map(({ name }) => name);
  const range = odd.length ? `Outside the usual range: ${some(odd, odd.length, 3)}.` : "Every metric was in its usual range.";
  const against = `${decimal(score[row])} against a threshold of ${amount(threshold)}`;
  const facts = score[row] == null ? "" : `It scored ${against}. ${range}`;
  if (open.some(({ paged_at }) => seconds(paged_at) <= Math.max(to, moment) + 0.001)) return ofIncidents(open, facts);
  if (coming && coming.kind !== "silence") return [badge("warning", "lead-up"), `${later} ${facts}`];
  if (open.length) return ofIncidents(open, facts);
  if (verdict[row] === INCIDENT) return [badge("incident"), `Part of an incident. ${facts}`];
  if (verdict[row] === WARMING) return [badge("warming", "warming up"), "No page: what is normal was still being learned."];
  if (verdict[row] === MAINTENANCE) return [badge("maintenance"), "No page: the host was in a maintenance window."];
  if (verdict[row] === RAISED) {
    return [badge("warning", "raised"), `No page: it scored ${against}, but was not strange enough for long enough. ${range}`];
  }
  return [badge("normal"), `No page: it scored ${against}. ${range}`];
}
