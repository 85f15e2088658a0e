"""Changing how the run is compared: its precision, its pairs and their layouts."""

from dataclasses import replace

from tensortui.comparison import Comparison
from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.settings import PRECISIONS, Settings
from tensortui.match.alignment import all_layouts
from tensortui.match.pair import Pair
from tensortui.render.tree_rows import judged_of
from tensortui.tui.commands.looks import NO_PAIR, after
from tensortui.tui.prompt import Prompt
from tensortui.tui.session import Session, pairing
from tensortui.tui.unpaired_faults import unpaired_fault

_AUTOMATIC = "auto"


def next_precision(session: Session) -> None:
    """An explicit tolerance would outrank every precision, so it is dropped."""
    settings = _settings(session)
    precision = after(PRECISIONS, settings.precision)
    _change(session, replace(settings, precision=precision, rtol=None, atol=None))
    session.state = replace(session.state, looseness=0)
    dropped = "" if settings.tolerance_for() is None else ", instead of the tolerance"
    session.say(f"precision {precision}{dropped}")


def ask_partner(session: Session) -> None:
    comparison, subject, entry = _comparison(session), session.scene.subject, session.scene.entry
    if subject is None or entry is None:
        raise UsageError("select a tensor first")
    side, plan = "test" if entry.pair else subject.side, comparison.plan
    own, others = entry.sides[side], comparison.test if side == "ref" else comparison.ref
    lone = set(plan.only_test if side == "ref" else plan.only_ref)
    choices = sorted(others, key=lambda name: (others[name].size != own.size, name not in lone))

    def accept(text: str) -> None:
        if not text:
            return
        matches = [text] if text in others else [name for name in choices if text in name]
        if len(matches) != 1:
            hint = suggestion(text, others)
            raise UsageError(f"{text!r} is not one tensor of {others.label}{hint}")
        ref, test = (own.name, *matches) if side == "ref" else (*matches, own.name)
        session.state = replace(session.state, selected=(side, own.name), group=None)
        _change(session, paired(_settings(session), ref, test))
        session.say(f"paired {ref} with {test}; u undoes it")

    session.ask(Prompt(f"Pair {own.name} with", accept, choices=tuple(choices)))


def unpair(session: Session) -> None:
    comparison, pair = _comparison(session), _pair(session)
    outcome = session.snapshot.outcome
    faults = [fault for fault in session.unpaired_faults if fault.name != pair.test.name]
    if outcome and (judged := judged_of(session.scene.entry, outcome)) and judged.differs:
        faults.append(unpaired_fault(judged, outcome))
    session.unpaired_faults = faults
    session.state = replace(session.state, selected=("test", pair.test.name), following=False)
    settings = _settings(session)
    _change(session, unpaired(settings, pair, comparison.plan.pairs))
    session.say(f"unpaired {pair.ref.name} and {pair.test.name}; u undoes it")


def ask_layout(session: Session) -> None:
    pair = _pair(session)

    def ask(layouts: tuple[str, ...]) -> None:
        def accept(text: str) -> None:
            if text not in layouts:
                raise UsageError(f"the layouts that fit are {', '.join(layouts)}")
            session.state = replace(session.state, raw=False, corrected=False)
            _change(session, laid_out(_settings(session), pair, text))

        session.ask(Prompt("Align", accept, pair.layout or _AUTOMATIC, choices=layouts))

    session.jobs.start("seek", lambda _: (*all_layouts(pair.ref, pair.test), _AUTOMATIC), ask)


def undo(session: Session) -> None:
    if not session.undoable:
        raise UsageError("no pair, alignment or precision has been changed")
    earlier = session.undoable.pop()
    same_pairs = pairing(earlier) == pairing(session.settings)
    session.change_settings(earlier)
    session.say(f"undone: precision {earlier.precision}" if same_pairs else "undone")


def _change(session: Session, settings: Settings) -> None:
    session.undoable.append(session.settings)
    session.change_settings(settings)


def _settings(session: Session) -> Settings:
    """A change starts from the pair rules that are in force."""
    session.settings = replace(session.settings, pairs=_comparison(session).settings.pairs)
    return session.settings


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


def _comparison(session: Session) -> Comparison:
    if session.snapshot.comparison is None:
        waiting = session.scene.comparing
        raise UsageError("not paired yet" if waiting else "there is no other side to compare with")
    return session.snapshot.comparison


def _pair(session: Session) -> Pair:
    entry = session.scene.entry
    if entry is None or entry.pair is None:
        raise UsageError(NO_PAIR)
    return entry.pair
