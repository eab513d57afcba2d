"""The local outlier factor (Breunig et al., 2000) over sliding windows, exact under insertion and eviction.

Each point keeps links to a few more than its k nearest. A point that comes or goes changes only the lists of the
points that have it in their radius, and a list is searched for again only when fewer than k links are left.

A neighbourhood is the k nearest distinct points, each weighted by its copies, so repeats cannot make a density
infinite. Without repeats the score is scikit-learn's in novelty mode. It depends only on the window's points and
their order, never on how the window got there.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detectors.jit import int64, kernel
from detectors.kernels import tree
from detectors.kernels.intrinsics import KEYS, call
from detectors.kernels.windows import ADD, CELL, HEAD, LINK, NEAREST, REACHING, REMOVE, Singles
from detectors.kernels.windows import Windows as Windows
lazy from detectors.kernels import library

# Values are held within these magnitudes, where a squared difference in float32 is finite, and is zero only for equals.
LARGEST, SMALLEST = 1e17, 1e-11
NOTHING = 0x7F800000_FFFFFFFF  # a key beyond all others, at an infinite distance


def allocate(
    slots: int,
    capacity: int,
    dims: int,
    k: int,
    index: Literal["array", "rtree"] = "array",
    floor: float = 1e-10,
    spare: int = 4,
) -> Windows:
    """Empty windows. No reachability distance counts as less than `floor`.

    `spare` links beyond k mean fewer searches and more memory, and change no score.
    """
    windows = Windows(
        k=int(k),
        floor=float(floor),
        library=0,
        heads=np.zeros(slots, HEAD),
        points=np.zeros((slots, capacity, dims), np.float32),
        cells=np.zeros((slots, capacity), CELL),
        links=np.zeros((slots, capacity, k + spare), LINK),
        trees=tree.allocate(slots if index == "array" else 0, capacity, dims),
        query=np.zeros(dims, np.float32),
        best=np.zeros(k + spare + KEYS, np.int64),
        found=np.zeros((2, capacity), LINK),
    )
    if index == "array":
        return windows

    return library.attach(windows)


def clear(windows: Windows, slot: int) -> None:
    windows.heads[slot] = 0
    windows.cells[slot] = 0


def points(windows: Windows, slot: int) -> Singles:
    """A copy of the window, oldest first. It is all that `load` needs."""
    head = windows.heads[slot]
    return np.roll(windows.points[slot, : head["size"]], -head["next"], axis=0)


def load(windows: Windows, slot: int, points: ArrayLike) -> None:
    """Replace the window with the newest of these points that fit."""
    rows = np.array(points, np.float32, order="C")[-windows.points.shape[1] :]
    if rows.shape[1:] != windows.query.shape:
        raise ValueError(f"expected points of {len(windows.query)} dimensions, not the shape {rows.shape}")
    clear(windows, slot)
    insert_rows(windows, slot, rows)


@kernel(inline=True)
def size(windows: Windows, slot: int) -> int:
    count: int = windows.heads[slot].size
    return count


@kernel(inline=True)
def point(windows: Windows, slot: int, i: int, out: NDArray[Any]) -> None:
    """Put the i-th oldest point in `out`."""
    head = windows.heads[slot]
    for dim in range(len(out)):
        out[dim] = windows.points[slot, (head.next + i) % head.size, dim]


@kernel
def score(windows: Windows, slot: int, x: NDArray[Any]) -> tuple[float, float]:
    """The factor of x, and its mean distance to its neighbours. An empty window gives 1 and 0."""
    _copy_in(windows.query, x)
    cells, near = windows.cells[slot], windows.found[NEAREST]
    count = _search(windows, slot, windows.k)
    if not count:
        return 1.0, 0.0
    weight, distance, density = 0.0, 0.0, 0.0
    for i in range(count):
        cell = cells[near[i].cell]
        links = windows.links[slot, near[i].cell, : min(cell.known, windows.k)]
        weight += cell.copies
        distance += cell.copies * float(near[i].distance)
        density += cell.copies / _mean_reach(cells, links, cell.copies - 1, cell.k_distance, windows.floor)
    return density / weight * _mean_reach(cells, near[:count], 0, np.float32(0), windows.floor), distance / weight


@kernel
def centre(windows: Windows, slot: int, out: NDArray[Any]) -> None:
    """Put in `out` the mean of the neighbours that `score` has just found, or zeros if the window is empty."""
    weight = 0
    for dim in range(len(out)):
        out[dim] = 0
    for i in range(windows.k):
        if windows.best[i] != NOTHING:
            cell = windows.found[NEAREST, i].cell
            copies = windows.cells[slot, cell].copies
            weight += copies
            for dim in range(len(out)):
                out[dim] += copies * windows.points[slot, cell, dim]
    for dim in range(len(out)):
        out[dim] /= max(weight, 1)


@kernel
def insert(windows: Windows, slot: int, x: NDArray[Any]) -> None:
    """Add x, in place of the oldest point if the window is full."""
    head, capacity = windows.heads[slot], windows.points.shape[1]
    cell = head.next
    for copies in range(-1 if head.size == capacity else 1, 2, 2):
        if copies > 0:
            _copy_in(windows.points[slot, cell], x)
            head.size, head.next = min(head.size + 1, capacity), (cell + 1) % capacity
        _change(windows, slot, cell, copies)


@kernel
def insert_rows(windows: Windows, slot: int, rows: NDArray[Any]) -> None:
    for i in range(len(rows)):
        insert(windows, slot, rows[i])


@kernel
def score_rows(windows: Windows, slot: int, rows: NDArray[Any], out: NDArray[np.float64]) -> None:
    """Put each row's factor and mean distance in a row of `out`."""
    for i in range(len(rows)):
        out[i, 0], out[i, 1] = score(windows, slot, rows[i])


@kernel(inner=True, inline=True)
def _mean_reach(cells: NDArray[Any], links: NDArray[Any], twins: int, own: np.float32, floor: float) -> float:
    """The inverse of a point's local reachability density. It has `twins` other copies, and the k-distance `own`."""
    weight, total = twins, twins * max(float(own), floor)
    for i in range(len(links)):
        other = cells[links[i].cell]
        weight += other.copies
        total += other.copies * max(float(max(links[i].distance, other.k_distance)), floor)
    return total / weight if weight else floor


@kernel(inner=True, inline=True)
def _copy_in(query: Singles, x: NDArray[Any]) -> None:
    for dim in range(len(query)):
        query[dim] = max(-LARGEST, min(x[dim], LARGEST)) if abs(x[dim]) >= SMALLEST else 0.0


@kernel(inner=True, inline=True)
def _consult(library: int, head: Any, request: int, slot: int, number: int) -> int:
    """A callback cannot raise, so one that failed is known by its having left no answer."""
    head.answer = -1
    call(library, request, slot, number)
    if head.answer < 0:
        raise RuntimeError("the rtree index failed or was interrupted")
    return int(head.answer)


@kernel(inner=True)
def _search(windows: Windows, slot: int, wanted: int) -> int:
    """Fill `found` with the cells nearest to the query or, if 0 are wanted, with all that have it in their radius."""
    head, best = windows.heads[slot], windows.best[:wanted]
    request = NEAREST if wanted else REACHING
    found, count = windows.found[request], 0
    for i in range(wanted):
        best[i] = NOTHING
    if windows.library:
        for i in range(_consult(windows.library, head, request, slot, wanted)):
            cell, squares = found[i].cell, np.float32(0)
            for dim in range(len(windows.query)):
                gap = windows.points[slot, cell, dim] - windows.query[dim]
                squares += gap * gap
            if wanted:
                tree.offer(best, np.sqrt(squares), cell, head.next)
            elif np.sqrt(squares) <= windows.cells[slot, cell].radius:
                found[count].cell, found[count].distance = cell, np.sqrt(squares)
                count += 1
    elif head.leaves:
        count = tree.search(windows.trees, slot, head, windows.query, best, found)
    while count < wanted and best[count] != NOTHING:
        found[count].cell = (best[count] + head.next) & tree.LOW_WORD
        found[count].distance = tree.distance_of(best[count])
        count += 1
    return count


@kernel(inner=True)
def _change(windows: Windows, slot: int, cell: int, copies: int) -> None:
    """Count one copy more or fewer of the point in `cell`. An arrival takes over from the copy before it."""
    head, cells, reached = windows.heads[slot], windows.cells[slot], windows.found[REACHING]
    arrives, leaver = copies > 0, -1
    _copy_in(windows.query, windows.points[slot, cell])
    count = _search(windows, slot, int64(0))
    for i in range(count):
        if reached[i].distance == 0:
            leaver = reached[i].cell
            copies += cells[leaver].copies
    if copies and not arrives:
        cells[leaver].copies = copies
        return
    if leaver >= 0:
        cells[leaver].copies = 0
        if windows.library:
            _consult(windows.library, head, int64(REMOVE), slot, leaver)
        else:
            tree.remove(windows.trees, slot, cells, leaver)
    if arrives:
        cells[cell].copies = copies
        _link(windows, slot, cell)
        if windows.library:
            _consult(windows.library, head, int64(ADD), slot, cell)
        else:
            tree.add(windows.trees, slot, head, cells, windows.points[slot], cell)
    for i in range(count):
        number, distance = int64(reached[i].cell), reached[i].distance
        if number == leaver:
            continue
        other, links = cells[number], windows.links[slot, number]
        if leaver >= 0:
            _unlink(other, links, leaver)
        if arrives and distance < other.radius:
            _push(other, links, cell, distance)
        if other.known < windows.k and other.radius < np.inf:
            _link(windows, slot, number)
            if not windows.library:
                tree.refit(windows.trees, slot, cells, int64(other.leaf))
        other.k_distance = links[min(other.known, windows.k) - 1].distance if other.known else 0


@kernel(inner=True)
def _link(windows: Windows, slot: int, number: int) -> None:
    """Search for a cell's links."""
    cell, links, near = windows.cells[slot, number], windows.links[slot, number], windows.found[NEAREST]
    _copy_in(windows.query, windows.points[slot, number])
    count = _search(windows, slot, len(links) + 1)
    known = 0
    for i in range(count):
        if near[i].distance > 0 and known < len(links):
            links[known] = near[i]
            known += 1
    cell.known = known
    cell.radius = links[known - 1].distance if count > len(links) else np.inf
    cell.k_distance = links[min(known, windows.k) - 1].distance if known else 0


@kernel(inner=True, inline=True)
def _unlink(cell: Any, links: NDArray[Any], leaver: int) -> None:
    kept = 0
    for i in range(cell.known):
        links[kept] = links[i]
        kept += links[i].cell != leaver
    cell.known = kept


@kernel(inner=True, inline=True)
def _push(cell: Any, links: NDArray[Any], arrival: int, distance: np.float32) -> None:
    """Link the newest point, after any at the same distance. If a link drops off the end, the radius shrinks."""
    place, full = cell.known, cell.known == len(links)
    while place and links[place - 1].distance > distance:
        if place < len(links):
            links[place] = links[place - 1]
        place -= 1
    if place < len(links):
        links[place].cell, links[place].distance = arrival, distance
    if full:
        cell.radius = links[-1].distance
    else:
        cell.known += 1
