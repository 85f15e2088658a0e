"""Which of the tensors that were joined to match a fused one is wrong."""

from tensortui.explain.case import Case
from tensortui.explain.finding import Finding

_HINT = "that part's weight or bias, or the way it was cut out of a fused weight"


def wrong_part(case: Case) -> list[Finding]:
    pair = case.judged.pair
    if pair.part_at is None or case.shape != pair.ref.shape:
        return []
    owners, gaps = pair.part_at(pair.ref, case.sample.flat), case.gaps_of(case.sample.test)
    found = case.only_wrong({name: gaps[owners == n] for n, name in enumerate(pair.members[1])})
    if found is None:
        return []
    name, error, rest = found
    others = f"are within {rest:.2g}" if rest else "are equal"
    message = f"only the part {name} is wrong, by {error:.2g}; the others {others}{case.basis}"
    return [Finding("region", message, rest, _HINT)]
