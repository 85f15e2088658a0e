"""Dumps that a folder's `order.txt` lists, and that are not there: an incomplete copy."""

import os

from tensortui.core.dump import Dump, Problem
from tensortui.core.names import suggestion
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.formats.order_file import path_tails
from tensortui.storage.files import File, Listing

LISTS = "lists "  # how the problem starts
_LISTED = 3


def lost_files(
    order: File, dump: Dump, listing: Listing, settings: Settings
) -> tuple[Problem, ...]:
    lines = order.read(0, order.size).decode("utf-8-sig", "surrogateescape").splitlines()
    listed = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    if all(line in dump for line in listed):
        return ()
    # A file that is damaged, or no tensor, is not lost: it is reported for what it is.
    files = {*listing.files, *(file.path for file in listing.skipped)}
    there = {*dump, *files, *(os.path.splitext(name)[0] for name in files)}
    absent = [line.strip() for line in listed if there.isdisjoint(path_tails(line))]
    if len(absent) == len(listed):  # a log, or a list of other names; a note says so
        return ()
    unread = tuple(os.path.relpath(problem.path, dump.label) for problem in listing.problems)
    wanted = filter(settings.chooses, dict.fromkeys(absent))
    lost = [name for name in wanted if not f"{name}.".startswith(unread)]
    if not lost:
        return ()
    names = ", ".join([repr(name[:200]) for name in lost[:_LISTED]] + ["…"] * (len(lost) > _LISTED))
    hint = suggestion(lost[0], dump.keys() - {line.strip() for line in listed})
    advice = hint or ". Is the copy complete? --exclude leaves out what is gone on purpose"
    message = f"{LISTS}{counted(len(lost), 'dump')} that {dump.label} lacks: {names}{advice}"
    return (Problem(order.path, message),)
