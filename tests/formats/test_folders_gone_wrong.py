import os

import numpy as np

from tests.helpers import opened, write_run


def test_links_that_loop_or_dangle_spoil_nothing_else(tmp_path):
    write_run(tmp_path, {"good": [1]})
    for name, target in {"a.npy": "a.npy", "b.npy": "gone", "here": "."}.items():
        (tmp_path / name).symlink_to(target)
    dump = opened(tmp_path)
    assert (list(dump), [file.path for file in dump.skipped]) == (["good"], ["here"])
    causes = [problem.message for problem in dump.problems]
    assert causes == ["too many levels of symbolic links", "a symbolic link to nothing"]


def test_links_that_multiply_end(tmp_path):
    write_run(tmp_path / "40", {"good": [1]})
    for level in range(40):
        (tmp_path / str(level)).mkdir()
        for name in "ab":
            (tmp_path / f"{level}/{name}").symlink_to(f"../{level + 1}")
    assert len(opened(tmp_path / "0")) == 64


def test_folders_nested_too_deep(tmp_path):
    write_run(tmp_path, {"good": [1], "d/" * 100 + "deep": [2], "d/" * 101 + "deeper": [3]})
    dump = opened(tmp_path)
    assert [name.rpartition("/")[2] for name in dump] == ["good", "deep"]
    assert [problem.message for problem in dump.problems] == ["lies over 100 folders deep"]


def test_an_endless_line_in_the_order(tmp_path):
    write_run(tmp_path, {"good" * 30: [1]})
    os.truncate(tmp_path / "order.txt", 1 << 36)
    dump = opened(tmp_path)
    assert len(dump) == 1 and "line of over 1 MB" in dump.problems[0].message


def test_a_fortran_array_that_is_cut_off_keeps_its_first_columns(tmp_path):
    array, path = np.arange(6000.0).reshape(3, 2000).T, tmp_path / "a.npy"
    np.save(path, array)
    os.truncate(path, path.stat().st_size - 8 * 3998)
    expected = np.where(array < 2002, array, np.nan)
    np.testing.assert_array_equal(opened(path)["a"][:4], expected[:4])


def test_a_fortran_header_that_claims_an_exabyte_leaves_nothing_to_scan(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": True, "shape": (2**29, 2**29)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(bytes(1 << 20))
    dump = opened(tmp_path)
    assert dump.problems[0].message.startswith("truncated: 262,144 of")
    assert next(dump["a"].known_boxes(), None) is None


def test_a_log_too_large_for_the_memory_spoils_no_dump(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    write_run(tmp_path, {"good": [1]})
    (tmp_path / "order.txt").rename(tmp_path / "huge.log")
    monkeypatch.setattr("tensortui.formats.logs.index.read", exhausted)
    dump = opened(tmp_path)
    assert list(dump) == ["good"] and "huge.log: there is not enough memory" in str(*dump.problems)


def test_a_link_above_the_folder_is_not_followed(tmp_path):
    write_run(tmp_path / "ref", {"other": [1.0]})
    (write_run(tmp_path / "test", {"x": [1.0]}) / "up").symlink_to("..")
    dump = opened(tmp_path / "test")
    assert (list(dump), [file.path for file in dump.skipped]) == (["x"], ["up"])
