"""Keys in one burst do what they do one by one."""

import threading

import numpy as np
import pytest

from tensortui.tui import jobs, keyboard, loading
from tests.helpers import SAMPLE_DUMPS, normal
from tests.tui.driving import exploring, in_loop

SAMPLES = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
NAMES = {"\r": "enter", "\t": "tab"}


@pytest.fixture(autouse=True)
def _however_slow_the_machine(monkeypatch):
    monkeypatch.setattr(keyboard, "_PATIENCE", 600)
    monkeypatch.setattr(keyboard, "_PAUSE", 600)
    monkeypatch.setattr(keyboard, "_BRIEF", 600)


async def outcome(keys, burst):
    async with exploring(*SAMPLES, settled=not burst) as user:
        for key in keys:
            user.send(NAMES.get(key, key))
            if not burst:
                await user.settle()
        await user.settle()
        return user.text()


@pytest.mark.parametrize("keys", ["nn]w?q[cn", "/Vcur\r]nm\rppfs0,1\r"])
@in_loop
async def test_a_burst_before_the_scan_ends(keys):
    assert await outcome(keys, burst=True) == await outcome(keys, burst=False)


@pytest.fixture
def held(monkeypatch):
    """A scan that is long, and starts when it is told to."""
    go = threading.Event()
    monkeypatch.setattr(loading, "_LONG", 0)
    monkeypatch.setattr(jobs.Job, "let_the_screen_draw", lambda _: go.wait())
    monkeypatch.setattr(jobs.Job, "is_long", True)
    yield go
    go.set()


def pair():
    ref = {"a": normal(4, 8), "b": normal(4, 8, seed=1)}
    test = ref | {"b": ref["b"].copy()}
    test["b"][2, 5] = np.inf
    return ref, test


@in_loop
async def test_a_key_that_needs_a_long_scan_waits_for_it(held):
    async with exploring(*pair(), settled=False) as user:
        await user.sees("test a")
        for key in "fn":
            user.send(key)
        await user.sees("none so far")
        held.set()
        await user.settle()
        assert (user.name, user.index) == ("b", (2, 5))


@in_loop
async def test_a_key_after_a_pause_ends_the_waiting(held, monkeypatch):
    monkeypatch.setattr(keyboard, "_PAUSE", 0)
    async with exploring(*pair(), settled=False) as user:
        await user.sees("test a")
        user.send("n")
        await user.sees("still being compared")
        user.send("]")
        await user.sees("test b")
