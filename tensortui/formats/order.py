"""Execution order, from the best evidence that there is."""

from collections.abc import Collection, Iterable, Mapping

from tensortui.core.dump import BY_NAME, BY_TIME
from tensortui.core.names import natural_key


def by_list(listed: Iterable[str], names: Collection[str]) -> list[str]:
    """The listed names first, then the others as they were."""
    return list(dict.fromkeys([*(name for name in listed if name in names), *names]))


def within_list(listed: Iterable[str], names: Collection[str]) -> list[str]:
    """The listed names change places among themselves, and the others stay where they are."""
    moved = dict.fromkeys(name for name in listed if name in names)
    in_turn = iter(moved)
    return [next(in_turn) if name in moved else name for name in names]


def by_time_or_name(times: Mapping[str, int]) -> tuple[list[str], str]:
    """File names in the order of their modification times, if those tell anything."""
    natural = sorted(times, key=natural_key)
    timed = sorted(natural, key=times.__getitem__)
    # A copy or a checkout writes in one burst, which ties times, or in the order of the names.
    tied = len(set(times.values())) < len(times)
    copy_orders = natural, sorted(times), sorted(times, key=str.casefold)
    if tied or timed in copy_orders:
        return natural, BY_NAME
    return timed, BY_TIME
