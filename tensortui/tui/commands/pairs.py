"""Changing how the run is compared: its precision, its pairs and their layouts."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tensortui.comparison import Comparison
from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.settings import PRECISIONS, Settings
from tensortui.match.alignment import all_layouts
from tensortui.match.pair import Pair
from tensortui.tui.commands.looks import NO_PAIR, following
from tensortui.tui.commands.tree import selecting
from tensortui.tui.state import Prompt

if TYPE_CHECKING:
    from tensortui.tui.session import Session

_AUTOMATIC = "auto"


def next_precision(session: "Session") -> None:
    """An explicit tolerance would outrank every precision, so it is dropped."""
    _run(session)
    settings = session.wishes.settings
    precision = following(PRECISIONS, settings.precision)
    session.judge_again(replace(settings, precision=precision, rtol=None, atol=None))
    session.view = replace(session.view, looseness=0)
    dropped = "" if settings.tolerance_for() is None else ", instead of the tolerance"
    session.say(f"precision {precision}{dropped}")


def ask_partner(session: "Session") -> None:
    run, subject, entry = _run(session), session.scene.subject, session.scene.entry
    if subject is None or entry is None:
        raise UsageError("select a tensor first")
    side = "test" if entry.pair else subject.side
    own = entry.sides[side]
    others, lone = (run.test, run.plan.only_test) if side == "ref" else (run.ref, run.plan.only_ref)
    unpaired = set(lone)
    choices = sorted(others, key=lambda name: (others[name].size != own.size, name not in unpaired))

    def accept(session: "Session", text: str) -> None:
        if not text:
            return
        matches = [text] if text in others else [name for name in choices if text in name]
        if len(matches) != 1:
            raise UsageError(
                f"{text!r} is not one tensor of {others.label}{suggestion(text, others)}"
            )
        ref, test = (own.name, *matches) if side == "ref" else (*matches, own.name)
        session.view = replace(selecting(session.scene, entry), selected=(side, own.name))
        session.pair_again(paired(session.wishes.applied_to(run), ref, test))
        session.say(f"paired {ref} with {test}")

    session.view = session.view.asking(
        Prompt(f"Pair {own.name} with", accept, choices=tuple(choices))
    )


def unpair(session: "Session") -> None:
    run, pair = _run(session), _pair(session)
    session.view = replace(session.view, selected=("test", pair.test.name), following=False)
    session.pair_again(unpaired(session.wishes.applied_to(run), pair, run.plan.pairs))
    session.say(f"unpaired {pair.ref.name} and {pair.test.name}; P pairs")


def ask_layout(session: "Session") -> None:
    run, pair = _run(session), _pair(session)

    def ask(layouts: tuple[str, ...]) -> None:
        def accept(session: "Session", text: str) -> None:
            if text not in layouts:
                raise UsageError(f"the layouts that fit are {', '.join(layouts)}")
            session.view = replace(session.view, raw=False, corrected=False)
            session.pair_again(laid_out(session.wishes.applied_to(run), pair, text))

        prompt = Prompt("Align", accept, pair.layout or _AUTOMATIC, choices=layouts)
        session.view = session.view.asking(prompt)

    session.jobs.start("seek", lambda _: (*all_layouts(pair.ref, pair.test), _AUTOMATIC), ask)


def paired(settings: Settings, ref: str, test: str) -> Settings:
    rules = {ours: theirs for ours, theirs in settings.pairs.items() if theirs != test}
    return replace(
        settings,
        pairs=rules | {ref: test},
        unpaired=tuple(name for name in settings.unpaired if name not in (ref, test)),
        layouts={name: how for name, how in settings.layouts.items() if name not in (ref, test)},
    )


def unpaired(settings: Settings, pair: Pair, pairs: list[Pair]) -> Settings:
    rules = dict(settings.pairs)
    if pair.paired_by == "rule" and rules.pop(pair.ref.name, None) is None:
        # A rule with {n} made it, and would again. Its other pairs are spelled out instead.
        rules = {ours: theirs for ours, theirs in rules.items() if f'"{ours}" =' not in pair.why}
        rules |= dict(other.names for other in pairs if other.why == pair.why and other is not pair)
    return replace(settings, pairs=rules, unpaired=(*settings.unpaired, *dict.fromkeys(pair.names)))


def laid_out(settings: Settings, pair: Pair, layout: str) -> Settings:
    """The first glob that matches counts, so the new one goes first."""
    others = {name: how for name, how in settings.layouts.items() if name not in pair.names}
    own = {} if layout == _AUTOMATIC else {pair.test.name: layout}
    return replace(settings, layouts=own | others)


def _run(session: "Session") -> Comparison:
    if session.snapshot.run is None:
        waiting = session.scene.comparing
        raise UsageError("not paired yet" if waiting else "there is no other side to compare with")
    return session.snapshot.run


def _pair(session: "Session") -> Pair:
    entry = session.scene.entry
    if entry is None or entry.pair is None:
        raise UsageError(NO_PAIR)
    return entry.pair
