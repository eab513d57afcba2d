"""Finds the input that makes the code raise, so that it can be set aside and the rest can go on."""

from collections.abc import Callable, Sequence


def culprits[T](items: Sequence[T], attempt: Callable[[Sequence[T]], object]) -> list[T]:
    """By bisection. `attempt` starts afresh each time. There are none if it works with all, or fails even with none."""

    def fails(chosen: Sequence[T]) -> bool:
        try:
            attempt(chosen)
        except Exception:
            return True
        return False

    def search(suspects: Sequence[T], given: Sequence[T]) -> list[T]:
        if len(suspects) == 1:
            return list(suspects)
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        found = [each for half in (first, second) if fails([*given, *half]) for each in search(half, given)]
        return found or search(second, [*given, *first])  # it takes some of each half, and the later are blamed

    return search(items, []) if fails(items) and not fails([]) else []
