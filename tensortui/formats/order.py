"""Execution order, from the best evidence that there is."""

from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise, starmap
from operator import le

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
    timed = sorted(times, key=times.__getitem__)
    # A copy or a checkout writes in one burst, which ties times, or in the order of the names.
    tied = len(set(times.values())) < len(times)
    copy_orders = map(natural_key, timed), timed, map(str.casefold, timed)
    if tied or any(all(starmap(le, pairwise(keys))) for keys in copy_orders):
        return sorted(times, key=natural_key), BY_NAME
    return timed, BY_TIME
