"""The model of one host, written slowly and plainly from docs/formulas.md, as an oracle for the kernels.

It knows gauges and percentages that come at intervals of 30 s or more, in UTC. It knows no transforms, counters,
commands or added detectors. It does not follow incidents or train the autoencoder, and is told those as `Decisions`.
"""

from collections import defaultdict
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor

from monitor.engine.model.state import PARAMETERS

P = SimpleNamespace(**PARAMETERS)
QUARTER, DAY = 900, 86400  # seconds
A_DAY, A_WEEK = 96, 672  # quarters
SUDDEN, LASTING = ("jump", "correlation", "record"), ("drift", "unrest", "lof", "autoencoder")


class Decisions(NamedTuple):
    """Each has an entry for every row, and the first five have one for every metric in it."""

    anomaly: np.ndarray  # when the metric's open anomaly started, or 0
    back: np.ndarray  # it is open, but this sample does not prolong it
    held: np.ndarray  # it is older than `accept_after`, and must never become normal
    accepted: np.ndarray  # how long a change had lasted that became the new normal, or 0
    unaccepted: np.ndarray  # its anomaly is open, and too recent to become normal
    raised: np.ndarray  # the host's score is over the threshold, or its pattern is odd
    nets: np.ndarray  # the autoencoder's weights


class Firing(NamedTuple):
    time: float
    metric: str
    since: float
    lost: bool


def quantile(peaks, share):
    return np.quantile(peaks[-64:], share, axis=0, method="lower")


def intervals_of(time):
    """For a host whose first steps are even."""
    steps = np.diff(time, prepend=2 * time[0] - time[1]).tolist()
    return np.array(list(accumulate(steps, lambda interval, step: clip(step, 0.9 * interval, 1.1 * interval))))


def clip(value, one, other):
    return sorted((one, value, other))[1]


def outvoted(lows, highs, votes):
    """The band that is left without the `votes` lowest lows and highest highs."""
    return sorted(lows)[votes], sorted(highs)[-1 - votes]


def is_complete(samples, first, start, time):
    return samples >= 12 and time - start >= min(P.blocks.length, (time - first) / P.blocks.youth)


def smoothed(values, rate):
    """NaN leaves the average as it is."""
    averages = [0.0]
    for value in values.tolist():
        averages.append(averages[-1] if np.isnan(value) else (1 - rate) * averages[-1] + rate * value)
    return np.array(averages[1:])


class History:
    """The least, most and mean value of every quarter that is over."""

    def __init__(self):
        self.least, self.most, self.mean = {}, {}, {}

    def add(self, quarter, values):
        if values:
            self.least[quarter], self.most[quarter], self.mean[quarter] = min(values), max(values), np.mean(values)
        elif quarter - A_WEEK in self.mean:
            for column in self.least, self.most, self.mean:
                column[quarter] = column[quarter - A_WEEK]

    def bands(self, quarter, reach, period, count):
        """The lows and highs around this time, in those of the last `count` periods that have any."""
        lows, highs = [], []
        for then in range(quarter - count * period, quarter, period):
            if known := [each for each in range(then - reach, then + reach + 1) if each in self.mean]:
                lows.append(min(map(self.least.get, known)))
                highs.append(max(map(self.most.get, known)))
        return lows, highs

    def weekly(self, quarter, reach):
        lows, highs = self.bands(quarter, reach, A_WEEK, 3)
        return outvoted(lows, highs, 1) if len(lows) >= 2 else (np.inf, -np.inf)

    def slope(self, quarter):
        rises = [b - a for a, b in pairwise(self.mean.get(quarter + step, np.nan) for step in (-1, 0, 1))]
        return min(rises, key=abs) if rises[0] * rises[1] > 0 else 0.0

    def habit(self, quarter):
        lows, highs = self.bands(quarter, 1, A_DAY, 7)
        if not lows:
            return None
        low, high = outvoted(lows, highs, (len(lows) - 1) // 2)
        days = [then for then in range(quarter - 7 * A_DAY, quarter, A_DAY) if then in self.mean]
        weeks = [then for then in range(quarter - 3 * A_WEEK, quarter, A_WEEK) if then in self.mean]
        mean = np.median([self.mean[then] for then in days]) if days else (low + high) / 2
        if len(weeks) >= 2:
            mean = np.median([mean, *(self.mean[then] for then in weeks)])
        slope = np.median([self.slope(then) for then in days]) if days else 0.0
        weekly_low, weekly_high = self.weekly(quarter, 1)
        low, high = min(low, weekly_low), max(high, weekly_high)
        return SimpleNamespace(days=len(lows), low=low, high=high, mean=mean, slope=slope)

    def hour(self, quarter):
        """The band check's `lowest`, `low` and `high`."""
        lows, highs = self.bands(quarter, 4, A_DAY, 7)
        low, high = outvoted(lows, highs, min(2, (len(lows) - 1) // 2))
        low = min(each for each in lows if each >= min(low, P.band.fall * low))
        high = max(each for each in highs if each <= high + abs(high) * (P.band.rise - 1))
        if len(latest := self.bands(quarter, 4, A_DAY, 3)[0]) == 3:
            low = max(low, min(latest))
        weekly_low, weekly_high = self.weekly(quarter, 4)
        return min(*lows, weekly_low), min(low, weekly_low), max(high, weekly_high)

    def busiest(self, quarter):
        days = defaultdict(list)
        for then, most in self.most.items():
            days[quarter // A_DAY - then // A_DAY].append(most)
        highs = sorted(max(values) for ago, values in days.items() if 1 <= ago <= 20)
        return highs[-1 - min(2, len(highs) // 2)] if highs else -np.inf


class Scales(NamedTuple):
    typical_up: float = 0.0
    typical_down: float = 0.0
    rare_up: float = 0.0
    rare_down: float = 0.0
    centre: float = 0.0
    span: float = 0.0
    reach: float = 0.0
    floor: float = 0.0
    ceiling: float = 0.0
    blocks: int = 0


def scales_of(peaks, before):
    """`peaks` has a row for each block: its largest rise, its largest fall, its high and minus its low."""
    typical, rare, middle, span, most = quantile(peaks, [P.blocks.typical, P.blocks.rare, 0.5, 1 - P.blocks.typical, 1])
    rate = clip(2 / len(peaks), 1 / 16, 1)
    centre = (1 - rate) * before.centre + rate * (middle[2] - middle[3]) / 2
    reach = max(sum(rare[2:]), (1 - rate) * before.reach + rate * sum(rare[2:]))
    return Scales(*typical[:2], *rare[:2], centre, sum(span[2:]), reach, -most[3], most[2], len(peaks))


class Change(NamedTuple):
    """One that was accepted as the new normal."""

    growth: float = 0.0
    offset: float = 0.0
    step: float = 0.0
    began: int = 0  # a quarter

    def shift(self, value):
        return value + self.growth * abs(value) + self.offset

    def widen(self, low, high):
        return min(low, self.shift(low)), max(high, self.shift(high))


class Metric:
    """`rows` has all that was known of each sample when it came, and `column` gives one such term for all rows."""

    def __init__(self, name, time, values, detection, decisions):
        self.name, self.rule, self.detection = name, detection.metric(name), detection
        self.percent = self.rule.kind == "percent"
        self.min_change = 5.0 * self.percent if self.rule.min_change is None else self.rule.min_change
        self.history, self.habit, self.quarter, self.in_quarter = History(), None, None, []
        self.rows, self.learned, self.block, self.peaks = [], [], [], []

        first = values[~np.isnan(values)][0]
        self.scales = Scales(centre=first, floor=first, ceiling=first)
        self.level, self.usual_level, self.covariance, self.variance = first, 0.0, 0.0, 0.0
        self.block_low = self.block_high = first
        self.block_start, self.doubted = None, False
        self.change, self.slow = Change(), np.zeros(3)  # of the value, the usual value and the size of the step
        for now, interval, value, anomaly, back, held, accepted in zip(
            time.tolist(), intervals_of(time).tolist(), values.tolist(), *decisions, strict=True
        ):
            self.recall(int(now // QUARTER))
            self.rows.append(row := self.read(now, interval, value))
            row.anomaly = anomaly
            if np.isnan(row.value):
                continue
            if accepted:
                self.accept(row, accepted)
            if back:
                self.level = row.value - row.carried
            self.follow(row)
            if not held:
                self.note_peaks(row)

    def column(self, term):
        return np.array([getattr(row, term) for row in self.rows])

    def counts(self, move):
        return self.rule.direction in ("both", "up" if move > 0 else "down") and abs(move) >= self.min_change

    def recall(self, quarter):
        if quarter == self.quarter:
            return
        if self.quarter:
            self.history.add(self.quarter, self.in_quarter)
        before, self.habit, self.quarter, self.in_quarter = self.habit, self.history.habit(quarter), quarter, []
        if self.habit and not before:
            self.usual_level = self.habit.mean

    def believed(self, value, least):
        if np.isnan(value):
            return value
        if self.percent:
            absurd = not 0 <= value <= max(100, 2 * self.scales.ceiling)
        else:
            extent = max(self.scales.ceiling - self.scales.floor, self.block_high - self.block_low, least)
            absurd = abs(value - self.level) > 300 * extent
        doubted, self.doubted = self.doubted, absurd
        return np.nan if absurd and not doubted else value

    def read(self, time, interval, given):
        habit, scales = self.habit, self.scales
        row = SimpleNamespace(time=time, interval=interval, habit=habit, change=self.change, **scales._asdict())
        row.least = max(
            P.baseline.floor_of_span * scales.span
            + P.baseline.floor_of_level * abs(self.level)
            + P.baseline.floor_of_change * self.min_change,
            2 * min(self.change.step, self.slow[2]),
        )
        row.up, row.down = scales.typical_up + row.least, scales.typical_down + row.least
        row.value = value = self.believed(given, row.least)
        row.judged = not np.isnan(value) and len(self.learned) >= self.detection.warm_up / 2
        row.usual = habit.mean + habit.slope * (time % QUARTER / QUARTER - 0.5) if habit else self.level

        last = self.learned[-1] if self.learned else None
        row.previous = last.value if last else self.level
        if last and not np.isnan(value) and time - last.time > max(10 * interval, QUARTER):
            self.level, self.usual_level, row.previous = value, row.usual, value
        row.level, row.swing = self.level, row.usual - self.usual_level if habit else 0.0
        row.carried = row.swing * clip(self.covariance / self.variance, 0, 1) if self.variance else 0.0
        row.residual = np.nan if np.isnan(value) else value - clip(value, row.level, row.level + row.carried)
        row.step = value - row.previous
        self.place(row, known=bool(last))
        return row

    def place(self, row, known):
        """The usual range, and where in it the value lies."""
        forecast = row.level + row.carried
        edges, middle = [row.level, forecast], forecast
        if row.habit:
            edges += self.change.widen(row.habit.low, row.habit.high)
            if row.habit.days >= 3:
                edges, middle = edges[2:], clip(self.change.shift(row.usual), *edges[2:])
        margin = P.baseline.margin * (1 if row.habit else 2)
        low, high = min(edges) - margin * row.down, max(edges) + margin * row.up

        lowest = 0.0 if row.floor >= 0 and row.level >= 0 else -np.inf
        highest = 100.0 if self.percent and row.ceiling <= 100 else np.inf
        row.low, row.expected, row.high = (clip(x, lowest, highest) if known else np.nan for x in (low, middle, high))
        row.outside = 0.0
        if row.judged and self.counts(row.value - row.expected):
            row.outside = ((row.value - middle) / ((high if row.value > middle else low) - middle)) ** 2

    def accept(self, row, lasted):
        value, usual, step = self.slow
        by_ratio = value > 0 and usual > value / 20
        growth, offset = (value / usual - 1, 0.0) if by_ratio else (0.0, value - usual)
        self.change = Change(growth, offset, step, self.quarter - int(lasted // QUARTER))
        self.level, self.usual_level = row.value, row.usual

    def follow(self, row):
        self.learned.append(row)
        self.in_quarter.append(row.value)
        pace = min(row.interval / 60, 1)

        move = row.value - self.level
        if row.judged and (row.habit or row.outside > 100):
            move = clip(move, min(row.carried, 0) - row.down, max(row.carried, 0) + row.up)
        rate, slowly = max(P.baseline.level_rate * pace, 1 / len(self.learned)), pace / P.baseline.memory
        self.level += rate * move
        self.usual_level += rate * row.swing
        self.covariance += slowly * (move * row.swing - self.covariance)
        self.variance += slowly * (row.swing**2 - self.variance)

        rate = max(min(3 * row.interval / self.detection.accept_after, 1), 1 / len(self.learned))
        self.slow += rate * ([row.value, row.usual if row.habit else row.value, abs(row.step)] - self.slow)
        value, usual, _ = self.slow
        if (shift := self.change.shift(usual) - usual) and (value - usual) / shift < 1 / 4:
            self.change = self.change._replace(growth=0.0, offset=0.0)
        if self.quarter - self.change.began > 10 * A_DAY:
            self.change = self.change._replace(step=0.0)

    def note_peaks(self, row):
        self.block.append(row.residual)
        self.block_low, self.block_high = min(self.block_low, row.value), max(self.block_high, row.value)
        if is_complete(len(self.block), self.learned[0].time, self.block_start or self.learned[0].time, row.time):
            self.peaks.append([max(0, *self.block), -min(0, *self.block), self.block_high, -self.block_low])
            self.scales, self.block, self.block_start = scales_of(self.peaks, self.scales), [], row.time
            self.block_low = self.block_high = row.value

    def check_band(self, warm):
        """Yields a firing for each sample at which the check fires, and may replace the range that is shown there."""
        power, run, falls = max(self.detection.threshold, 1), [], {}  # the time of each anomaly's first fall
        for row in (row for row, ready in zip(self.rows, warm, strict=True) if ready and row.judged and row.habit):
            if row.habit.low <= row.value <= row.habit.high:
                run = []
                continue
            tally = sum(np.exp((then - row.time) / P.episodes.often_memory) for then in falls.values())
            row.side, low, high, lost = self.side(row, power, tally > P.episodes.often and row.anomaly not in falls)
            run = [each for each in run if each.side == row.side] + [row] if row.side else []
            if len(run) < 3:
                continue
            smaller, larger = sorted([np.mean([each.value for each in run]), run[0].level])
            gradual = P.band.gradual_wait if row.habit.days >= 3 else np.inf
            if row.time - run[0].time >= (P.band.abrupt_wait if smaller < P.band.abrupt * larger else gradual):
                if row.low <= row.value <= row.high:
                    row.low, row.expected, row.high = low, clip(row.expected, low, high), high
                if row.side < 0:
                    falls.setdefault(row.anomaly, row.time)
                yield Firing(row.time, self.name, run[0].time, bool(row.value < lost))

    def side(self, row, power, often):
        """Which of the band check's limits the value is beyond, the hour's band, and `lost`."""
        quarter = int(row.time // QUARTER)
        lowest, low, high = self.history.hour(quarter)
        (low, high), lowest = row.change.widen(low, high), min(lowest, row.change.shift(lowest))
        under = (lowest if often else low) * P.band.fall**power
        if self.percent:
            over, lost = high + P.band.points * power, -np.inf
        else:
            over = high + abs(high) * (P.band.rise**power - 1)
            lost = P.band.lost * low if low > P.band.lost * row.reach else -np.inf
            if row.value > over and (busiest := self.history.busiest(quarter)) > -np.inf:
                over = max(over, P.band.top * max(busiest, row.change.shift(busiest)))
        steady = low > max(P.band.steady * row.expected, 0)
        rose = row.value > over and self.counts(row.value - high)
        fell = steady and row.value < max(under, lost) and self.counts(row.value - low)
        return int(rose) - int(fell), low, high, lost


def local_outlier_factor(window, points, k):
    """Each point's factor, and its mean distance to its neighbours."""
    distinct, copies = np.unique(window, axis=0, return_counts=True)
    within, to = cdist(distinct, distinct), cdist(points, distinct)
    near = np.argsort(to, axis=1)[:, :k]
    distance = np.average(np.take_along_axis(to, near, 1), axis=1, weights=copies[near])
    # The slight slope keeps the order of the distances that are under the floor.
    within, to = (np.maximum(each, P.pattern.least_distance) + 1e-9 * each for each in (within, to))
    if len(distinct) == len(window) > k:
        return -LocalOutlierFactor(k, metric="precomputed", novelty=True).fit(within).score_samples(to), distance

    # scikit-learn cannot weigh a neighbour by its copies.
    own = np.argsort(within, axis=1)[:, : k + 1]  # each point comes first among its own neighbours
    k_distance = np.take_along_axis(within, own, 1)[:, -1]
    weights = copies[own] - (own == own[:, :1]) + 1e-12
    density = 1 / np.average(np.take_along_axis(np.maximum(within, k_distance), own, 1), axis=1, weights=weights)
    reach = np.average(np.take_along_axis(np.maximum(to, k_distance), near, 1), axis=1, weights=copies[near])
    return reach * np.average(density[near], axis=1, weights=copies[near]), distance


def capped(move, scale):
    """For each row, the norm of the metrics' ratios of move to scale, each held under `cap`."""
    ratio = np.nan_to_num(np.abs(move) / scale)
    return np.linalg.norm(ratio / (1 + ratio / P.residuals.cap), axis=1)


def combined(scores):
    return np.linalg.norm([sum(scores[name] for name in group) for group in (SUDDEN, LASTING)], 4, axis=0)


def limited(total, ceiling, threshold):
    most = min(threshold, 1)
    return np.maximum(np.minimum(total, ceiling), most * np.tanh(np.minimum(total / most, 4)))


class Twin:
    """Has a Trace's `low`, `expected`, `high` and `ceiling`, and the band check's `firings`."""

    def __init__(self, time, columns, config, decisions):
        self.time, self.config, self.decisions, detection = time, config, decisions, config.detection
        self.pace = np.minimum(intervals_of(time) / 60, 1)
        self.metrics = [
            Metric(name, time, values, detection, [each[:, j] for each in decisions[:4]])
            for j, (name, values) in enumerate(columns.items())
        ]
        self.present = ~np.isnan(self.table("value"))
        self.learns = self.present.any(axis=1)
        self.takes_peaks = self.learns & ~(decisions.held & self.present).any(axis=1)
        self.warm = np.cumsum(self.learns) - self.learns >= detection.warm_up
        self.firings = sorted(firing for metric in self.metrics for firing in metric.check_band(self.warm))
        self.low, self.expected, self.high = map(self.table, ("low", "expected", "high"))
        self.ceiling = self.table("outside").max(axis=1)

    def table(self, term):
        return np.column_stack([metric.column(term) for metric in self.metrics])

    def score(self):
        """The detectors' scores by name, and the score that they make."""
        detection, points = self.config.detection, self.points()
        raw = self.by_metric() | {"correlation": self.correlation()}
        raw |= {"lof": self.lof(points), "autoencoder": self.autoencoder(points[:, : len(self.metrics)])}
        found = raw | {name: smoothed(raw[name], P.baseline.level_rate) for name in LASTING}
        constant = dict.fromkeys(raw, 0.0) | {"unrest": self.long_mean(raw["unrest"])}

        def high(peaks):
            return quantile(peaks, P.blocks.high)

        def recent(peaks):
            return min(peaks[-2:])

        breadth = len(self.metrics) ** P.surprise.breadth
        norms = {"lof": breadth, "autoencoder": breadth, "drift": 1}
        norms["correlation"] = P.correlation.floor * breadth + self.by_blocks(raw["correlation"], recent)
        for name in "jump", "record", "unrest":
            norms[name] = P.surprise.floor * breadth + np.maximum(self.by_blocks(raw[name], high) - constant[name], 0)
            found[name] = np.maximum(found[name] - constant[name], 0)

        age = (self.time - self.time[self.learns][0]) / (3 * DAY)
        trust = np.where(self.warm, 1 / (2 - np.minimum(age, 1)), np.nan)
        scores = {name: trust * weight * found[name] / norms[name] for name, weight in detection.weights}
        return scores, limited(combined(scores), self.ceiling, detection.threshold)

    def long_mean(self, values):
        """For each row, of the rows before it."""
        means, count = [0.0], 0
        for value, pace, learns, counts in zip(values, self.pace, self.learns, self.takes_peaks, strict=True):
            count += learns
            means.append(means[-1] + counts * max(pace / P.baseline.memory, 2 / (1 + count)) * (value - means[-1]))
        return np.array(means[:-1])

    def by_blocks(self, values, statistic):
        """For each row, a statistic of the peaks of the blocks that ended before it."""
        result, peaks, block = np.zeros(len(values)), [], []
        first = start = self.time[self.learns][0]
        for row in np.flatnonzero(self.takes_peaks):
            block.append(values[row])
            if is_complete(len(block), first, start, self.time[row]):
                peaks.append(max(block))
                result[row + 1 :], block, start = statistic(peaks), [], self.time[row]
        return result

    def by_metric(self):
        value, residual, step, least, up, down = map(self.table, ("value", "residual", "step", "least", "up", "down"))
        judged, floor, ceiling, rose = self.table("judged"), self.table("floor"), self.table("ceiling"), residual > 0
        direction = np.array([metric.rule.direction for metric in self.metrics])
        residual = residual * (judged & (direction != np.where(rose, "down", "up")))
        out = np.maximum(np.sqrt(self.table("outside")) - 1, 0)
        beyond = np.abs(value - np.clip(value, floor, ceiling)) / (ceiling - floor + least)
        return {
            "jump": capped(residual, np.where(rose, up, down)),
            "drift": np.mean(out / (1 + out / P.residuals.cap), axis=1),
            "unrest": capped(step * judged, (up + down) / 2),
            "record": np.sqrt(np.sum(np.minimum(beyond, 1), axis=1, where=self.table("outside") > 0)),
        }

    def lessons(self):
        """The stretches of rows from each lesson to the next."""
        rows = len(self.time)
        return pairwise([*range(32, min(rows, 1024), 32), *range(1024, rows, 256), rows])

    def correlation(self):
        scale = self.table("span") + self.table("reach") + self.table("least")
        steps = np.nan_to_num(np.clip(self.table("step") / scale, -1, 1)) * (self.table("blocks") > 0)
        distance, identity = np.zeros(len(steps)), np.eye(len(self.metrics))
        learned, before = steps[self.learns], np.cumsum(self.learns) - self.learns
        rates = 1 / np.minimum(np.arange(len(learned)) + 1, P.baseline.memory / self.pace[self.learns])
        means = [np.zeros(len(identity))]
        for rate, step in zip(rates, learned, strict=True):
            means.append((1 - rate) * means[-1] + rate * step)
        for start, stop in self.lessons():
            count = before[start]
            kept = np.append(np.cumprod(1 - rates[count - 1 : 0 : -1])[::-1], 1)  # through all later updates
            covariance = np.cov(learned[:count].T, aweights=rates[:count] * kept, bias=True)
            covariance = covariance * np.where(identity, 1, min(count / (3 * len(identity)), 1))
            precision = np.linalg.inv(covariance + P.baseline.floor_of_span**2 * identity)
            away = steps[start:stop] - np.array(means)[before[start:stop]]
            distance[start:stop] = np.sqrt(np.einsum("ri,ij,rj->r", away, precision, away))
        return distance

    def points(self):
        extent = np.where(self.table("blocks"), self.table("reach") + 2 * self.table("least"), np.inf)
        value = np.where(self.present, self.table("value"), self.table("previous"))
        steps = np.minimum(np.abs(self.table("step")) / extent, 1)
        unrest = [P.pattern.unrest_weight * smoothed(column, P.pattern.unrest_rate) for column in steps.T]
        return np.column_stack([np.clip((value - self.table("centre")) / extent, -3, 3), *unrest])

    def admitted(self):
        """The rows that enter LOF's window."""
        troubled = self.decisions.raised | (self.decisions.unaccepted & self.present).any(axis=1)
        rows, count = np.flatnonzero(self.learns & ~troubled), 1
        while count <= len(rows):
            yield (row := rows[count - 1])
            count += int(min(1 + 4 * count / self.config.detectors.lof.window, P.pattern.stride / self.pace[row]))

    def lof(self, points):
        sizes, admitted, raw = self.config.detectors.lof, list(self.admitted()), np.zeros(len(points))
        for count, (start, stop) in enumerate(pairwise([*admitted, len(points) - 1]), 1):
            if len(rows := points[start + 1 : stop + 1]):
                window = points[admitted[:count][-sizes.window :]]
                factor, distance = local_outlier_factor(window, rows, sizes.neighbours)
                raw[start + 1 : stop + 1] = distance**0.75 * factor**0.25
        return raw

    def autoencoder(self, levels):
        rebuilt = np.zeros_like(levels)
        for start, stop in self.lessons():
            encoder, decoder = self.decisions.nets[start]
            hidden = np.maximum(levels[start:stop] @ encoder[:-1, :-1].T + encoder[:-1, -1], 0)
            rebuilt[start:stop] = hidden @ decoder[:-1, :-1] + decoder[-1, :-1]
        return np.abs(levels - rebuilt).max(axis=1)
