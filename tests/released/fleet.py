"""The simulated hosts of the fixtures, before and after they were saved. It uses none of outlierd's code."""

import json

import numpy as np

MINUTE, HOUR, DAY = 60, 3600, 86400
INTERVAL = 2 * MINUTE
START = 1_767_571_200  # 2026-01-05T00:00:00Z
SAVED = START + 10 * DAY + 12 * HOUR
END = SAVED + DAY
HOSTS = ("api", "batch", "cache", "db", "edge", "mail", "queue", "web")

WINDOW = (SAVED + 2 * HOUR, SAVED + 5 * HOUR)
ACCEPTED = SAVED - 5 * HOUR


def _job(values):
    values[:, 0] += 45
    values[:, 2] *= 4


def _saturated(values):
    values[:, 0] = 96 + values[:, 0] / 20


def _outage(values):
    values[:, 2] *= 0.02


def _surge(values):
    values[:, 2] *= 4


def _silence(values):
    values[:] = np.nan


# Host, start, length and change.
EPISODES = [
    *(("batch", START + day * DAY + 2 * HOUR, 40 * MINUTE, _job) for day in range(12)),
    ("batch", SAVED + 20 * HOUR, HOUR, _saturated),
    ("web", SAVED - 2 * HOUR, 3 * HOUR, _saturated),
    ("edge", SAVED - 2 * HOUR, 3 * HOUR, _silence),
    ("api", SAVED - 30 * MINUTE, 2 * HOUR, _outage),
    ("mail", ACCEPTED, 40 * MINUTE, _surge),
    ("mail", ACCEPTED + DAY, 40 * MINUTE, _surge),
    ("mail", SAVED + 22 * HOUR, HOUR, _outage),
    ("cache", SAVED + 6 * HOUR, DAY, _surge),
    *((host, WINDOW[0] + HOUR, HOUR, _saturated) for host in ("db", "queue")),
    *((host, WINDOW[1] + 3 * HOUR, HOUR, _saturated) for host in ("db", "queue")),
]


def samples(since, until):
    """Native samples in time order."""
    times = np.arange(START, END, INTERVAL)
    busy = (1 + np.cos(2 * np.pi * (times / DAY - 14 / 24)))[:, None] / 2
    noise = np.random.default_rng(0).normal(1, [0.04, 0.005, 0.04], (len(HOSTS), len(times), 3))
    values = [20, 45, 1e7] * (1 + [0.8, 0.05, 1.0] * busy) * noise
    for host, start, length, change in EPISODES:
        change(values[HOSTS.index(host), slice(*times.searchsorted([start, start + length]))])
    return [
        {"timestamp": int(times[tick]), "host": host, **dict(zip(("cpu", "memory", "traffic"), row, strict=True))}
        for tick in range(*times.searchsorted([since, until]))
        for host, row in zip(HOSTS, values[:, tick].round(2).tolist(), strict=True)
        if not np.isnan(row[0])
    ]


def records(since, until):
    """(host, value) pairs, as Rig.publish takes them."""
    return [(each["host"], json.dumps(each).encode()) for each in samples(since, until)]


def write(path, since, until):
    path.write_bytes(b"\n".join(value for _, value in records(since, until)))
    return path


def write_labelled(path, since, until):
    """One host, with a fault of either kind every 100 samples."""
    rows = [each for each in samples(since, until) if each["host"] == "db"]
    for number, row in enumerate(rows):
        row["label"] = "normal"
        if number % 200 >= 190:
            row |= {"cpu": 96 + row["cpu"] / 20, "label": "saturated"}
        elif number % 100 >= 90:
            row |= {"traffic": row["traffic"] * 6, "label": "surge"}
    path.write_text("\n".join([",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]))
    return path
