import os

import pytest

from tests.helpers import opened, write_run


@pytest.fixture
def folder(tmp_path):
    folder = write_run(tmp_path / "run", {name: [1] for name in ["l10", "l2", "l2__2", "embed"]})
    (folder / "order.txt").unlink()
    return folder


def stamp(folder, times):
    for name, time in times.items():
        os.utime(folder / f"{name}.bin", (time, time))


@pytest.mark.parametrize(
    "text",
    [
        b"l2\nembed\nl2__2\nl10\n",
        b"\xef\xbb\xbfl2 \r\n\r\n  embed\r\nl2\r\nl10",
        b"l2.bin\nembed.bin\ngone\nl2__2.bin\n",
        b"0.1 wrote l2: ok\n0.2 wrote 'embed'\n0.3 l2=5\n0.4 l100\n",
    ],
)
def test_order_txt_however_it_was_typed(folder, text):
    (folder / "order.txt").write_bytes(text)
    dump = opened(folder)
    assert (list(dump), dump.order) == (["l2", "embed", "l2__2", "l10"], "order.txt")


def test_the_order_option_beats_order_txt(folder, tmp_path):
    (folder / "order.txt").write_text("l2\nl10\n")
    (tmp_path / "mine").write_text("l10\nembed\n")
    assert list(opened(folder, order=str(tmp_path / "mine")))[:3] == ["l10", "embed", "l2"]


def test_times_decide_unless_they_are_tied_or_follow_the_names(folder):
    stamp(folder, {"l10": 1, "embed": 2, "l2": 3, "l2__2": 4})
    assert list(opened(folder)) == ["l10", "embed", "l2", "l2__2"]
    natural = ["embed", "l2", "l2__2", "l10"]
    stamp(folder, {"embed": 1, "l10": 2, "l2": 3, "l2__2": 4})
    assert list(opened(folder)) == natural
    stamp(folder, {"embed": 5, "l10": 2, "l2": 2, "l2__2": 2})
    assert list(opened(folder)) == natural


def test_the_last_part_of_a_dotted_name_is_no_extension(tmp_path):
    folder = write_run(tmp_path, {"l.0": [1], "l.0.mlp": [1]})
    (folder / "order.txt").write_text("l.0.gone\nl.0.mlp \nl.0 \n")
    assert list(opened(folder)) == ["l.0.mlp", "l.0"]


def test_a_slip_in_the_order_gets_a_suggestion(folder, tmp_path):
    (folder / "order.txt").write_text("l2\nembde\nl3\nl10\nl2\n")
    [note] = opened(folder).notes
    assert note.endswith(f"'embde' is no tensor of {folder}; did you mean 'embed'?")
    (tmp_path / "mine").write_text("other\n")
    assert "names no tensor" in opened(folder, order=str(tmp_path / "mine")).notes[-1]


def test_a_list_of_paths_orders_both_sides(tmp_path):
    (order := tmp_path / "list").write_text("ref/z.npy\n./ref/deep/a.npy\nC:\\run\\ref\\a.npy\n")
    folder = write_run(tmp_path / "test", {name: [1.0] for name in ["a", "deep/a", "z"]})
    assert list(opened(folder, order=str(order))) == ["z", "deep/a", "a"]
