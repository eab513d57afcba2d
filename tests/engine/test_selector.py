import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.selector import finds, literally, matches

HOSTS = {"web-1": {"team": "shop"}, "web-2": {"team": "big data"}, "db-1": {"team": "shop", "env": "prod"}, "My PC": {}}
NAMES = st.text(st.sampled_from(' ab,=*?[]!"\n-'), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("selector", "chosen"),
    [
        (" web-1 ,db-1,", ["web-1", "db-1"]),
        ("web-[1,2]", ["web-1", "web-2"]),
        ("team=shop", ["web-1", "db-1"]),
        ("team=shop web-*", ["web-1"]),
        ("team=shop env=p*, web-2", ["web-2", "db-1"]),
        ('team="big data"', ["web-2"]),
        ("env=*", ["db-1"]),
        ("My *", ["My PC"]),
        ("web", []),
        (" , ", []),
    ],
)
def test_a_selector_chooses(selector, chosen):
    assert [name for name, labels in HOSTS.items() if matches(selector, name, labels)] == chosen


@given(NAMES, NAMES)
def test_any_name_can_be_chosen_alone(name, other):
    assert matches(literally(name), name, {})
    assert matches(literally(name), other, {}) == (other in (name, literally(name)))


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("WEB-1 ", ["web-1"]),
        ("db-*", ["db-1"]),
        ("Team=Shop", ["web-1", "db-1"]),
        ("web shop", ["web-1"]),
        ("big data", ["web-2"]),
        ("pc, db", ["db-1", "My PC"]),
        ("frozen env=prod", ["db-1"]),
        ("froz", []),
    ],
)
def test_a_search_is_a_loose_selector(search, found):
    assert [name for name, labels in HOSTS.items() if finds(search, name, labels, ["frozen"])] == found
