"""The groups' state as flat tables, so that one compiled loop serves a group of 5,000 as well as 1,000 groups of 5."""

from typing import NamedTuple

from monitor.engine.features import RULE
from monitor.engine.model.arrays import Records, record
from monitor.engine.model.seasonality import A_WEEK

COUNTED = 2 * A_WEEK + 16  # quarters
LEAST_MEMBERS = 3  # for a median to mean more than any one of them

GROUP = record(
    used="?",
    size="i8",  # at the last tick
    least="i8",  # members for its median to be judged
    declared="?",  # by a label, or by names that were generated from its own
    together="?",
    born="f8",
    last="f8",  # when it last had a member
    counted="i8",  # the last quarter in `sizes`
    sizes=("u2", COUNTED),  # one more than its least size in each quarter, or 0 if that is unknown
    threshold="f8",
    accept_after="f8",
)
MEMBER = record(
    used="?",
    group="i8",
    born="f8",
    until="f8",  # it counts at the ticks up to then
    announced="f8",  # the same for its rollups that have yet to be taken
    kept="f8",  # for how long after that it is remembered
    generated="?",
    replaces="?",  # it has been taken for another's replacement
)
# One metric of a group.
COLUMN = record(
    used="?",
    group="i8",
    rule=RULE,
    count="i8",  # of values at the last tick
    median="f8",
    limit="f8",  # the distance from it at which a member is odd, or 0 if members cannot be compared
    typical="f8",  # the median once each member's offset is taken out, which no one member can tip
    expected="f8",  # this and the next two are its usual range, or NaN
    low="f8",
    high="f8",
    # Of the members' moves from their recent means: the mean square of the part that they share, and of the rest.
    shared="f8",
    unshared="f8",
    ticks="i8",
    together="?",
)
# One metric of a member.
SERIES = record(
    used="?",
    member="i8",
    column="i8",
    value="f8",
    until="f8",
    recent="f8",  # on the scale on which peers are compared, like the next three
    distance="f8",  # from the median
    offset="f8",  # its usual distance
    accepted="f8",
    known="?",  # whether `recent` is
    apart="f8",  # the share of the last day, or of its life, in which it was odd
    odd_since="f8",
    last_odd="f8",
    last_away="f8",  # when it was last as far as its accepted distance
    reported="f8",  # 0 unless it has an open finding
    notice="i1",
)
# A rollup's value for one series.
READING = record(time="f8", until="f8", series="i8", value="f8")
CLOCK = record(closed="f8", due="f8")  # the last tick, and the next if any reading has come since


class GroupState(NamedTuple):
    groups: Records
    members: Records
    columns: Records
    series: Records
    clock: Records
