"""All the pairs of a run, in execution order, and the tensors that have none."""

from dataclasses import dataclass, replace

from tensortui.core.dump import BY_NAME, BY_TIME, Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.names import suggestion
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings, name_matches
from tensortui.match.by_content import pair_by_content
from tensortui.match.by_name import pair_by_names, pair_by_rules
from tensortui.match.by_position import pair_by_position
from tensortui.match.pair import Pair, Pool
from tensortui.run.nodes import Run


@dataclass(frozen=True)
class Plan:
    pairs: list[Pair]
    only_ref: list[str]
    only_test: list[str]
    leader: Dump  # the side whose order the pairs follow
    notes: list[str]
    problems: list[Problem]
    runs: tuple[Run, Run]  # the reference's and the test's


def make_plan(ref: Dump, test: Dump, settings: Settings, progress: Progress = SILENT) -> Plan:
    pool = Pool(ref, test)
    notes = pair_by_rules(pool, settings.pairs)
    _set_aside(pool, settings.unpaired)
    if ref.single and test.single:
        pool.take(next(iter(ref)), next(iter(test)), "only", "each side has one tensor")
    pair_by_names(pool)
    _set_aside(pool, settings.exclude)
    notes += _pair_by_values(pool, progress)

    def chosen(*names: str) -> bool:
        return settings.includes(*names) and not settings.excludes(*names)

    trust = {BY_NAME: 0, BY_TIME: 1}
    leader = test if trust.get(test.order, 2) > trust.get(ref.order, 2) else ref
    place = {name: at for at, name in enumerate(leader)}
    pairs = sorted(pool.pairs, key=lambda pair: place[pair.names[leader is not ref]])
    paired_ref, paired_test = ({pair.names[side] for pair in pairs} for side in (0, 1))
    return Plan(
        [_with_layout(pair, settings) for pair in pairs if chosen(*pair.names)],
        [name for name in ref if name not in paired_ref and chosen(name)],
        [name for name in test if name not in paired_test and chosen(name)],
        leader,
        notes + _unused_globs(settings, [*ref, *test]),
        pool.problems,
        (Run(ref), Run(test)),
    )


def _pair_by_values(pool: Pool, progress: Progress) -> list[str]:
    certain = list(pool.pairs)
    try:
        pair_by_position(pool, progress)
        return pair_by_content(pool, progress)
    except ReadError as error:  # guesses that were not checked to the end are worth nothing
        pool.pairs = certain
        pool.problems.append(Problem(error.path, f"{error.cause} (while pairing by values)"))
        return []


def _set_aside(pool: Pool, globs: tuple[str, ...]) -> None:
    for free in pool.free_ref, pool.free_test:
        for name in [name for glob in globs for name in free if name_matches(name, glob)]:
            free.pop(name, None)


def _with_layout(pair: Pair, settings: Settings) -> Pair:
    for glob, layout in settings.layouts.items():
        if any(name_matches(name, glob) for name in pair.names):
            return replace(pair, layout=layout)
    return pair


def _unused_globs(settings: Settings, names: list[str]) -> list[str]:
    globs = {
        "include": settings.include,
        "exclude": [name for name in settings.exclude if "*" not in name],  # a glob may be spare
        "unpaired": settings.unpaired,
        "tolerance": settings.tolerances,
        "layout": settings.layouts,
        "join": settings.joins,
    }
    return [
        f"{setting} {glob!r} matches no tensor{suggestion(glob, names)}"
        for setting, patterns in globs.items()
        for glob in patterns
        if not any(name_matches(name, glob) for name in names)
    ]
