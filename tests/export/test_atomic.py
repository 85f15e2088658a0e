import os
import subprocess
import sys

import pytest

from tensortui.core.errors import WriteError
from tensortui.export.atomic import AlreadyExists, new_file, new_folder, write_text


def write(path, force=False, inputs=()):
    write_text(str(path), "new", force=force, inputs=list(map(str, inputs)))


def run_python(code, folder):
    prelude = "from tensortui.export.atomic import *\n"
    return subprocess.run(
        [sys.executable, "-c", prelude + code], cwd=folder, capture_output=True, text=True
    )


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "plain").write_text("")
    write(tmp_path / "out")
    assert (tmp_path / "out").read_text() == "new"
    assert (tmp_path / "out").stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert sorted(os.listdir(tmp_path)) == ["out", "plain"]


def test_only_force_replaces_a_file_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(AlreadyExists):
        write(path)
    assert path.read_text() == "old"
    write(path, force=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(AlreadyExists), new_file(str(path), force=False, inputs=()):
        path.write_text("theirs")
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("name", ["input", "./input", "soft", "hard", "folder/input"])
@pytest.mark.parametrize("force", [False, True])
def test_an_input_is_never_replaced_nor_offered_for_it(tmp_path, name, force):
    source = tmp_path / "input"
    source.write_text("old")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    (tmp_path / "folder").symlink_to(tmp_path)
    with pytest.raises(WriteError, match="is an input") as caught:
        write(f"{tmp_path}/{name}", force, [tmp_path / "gone", source])
    assert not isinstance(caught.value, AlreadyExists)
    assert source.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("no/out", "folder does not exist"), (".", "not a regular file"), ("a\0", "no file name")],
)
def test_a_bad_place_names_its_cause(tmp_path, name, cause):
    with pytest.raises(WriteError, match=cause):
        write(f"{tmp_path}/{name}", force=True)


def test_an_interrupt_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), new_file(str(path), force=True, inputs=()) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(tmp_path), path.read_text()) == (["out"], "old")


def test_a_failing_write_leaves_nothing(tmp_path):
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "write_text('out', 'x' * 1000, force=False, inputs=())"
    )
    assert "out: file too large; nothing was written" in run_python(code, tmp_path).stderr
    assert not os.listdir(tmp_path)


def test_it_does_not_import_numpy(tmp_path):
    assert run_python("import sys; print('numpy' in sys.modules)", tmp_path).stdout == "False\n"


def test_a_folder_takes_the_place_of_an_empty_one_only(tmp_path):
    (tmp_path / "out").mkdir()
    with new_folder(str(tmp_path / "out")) as folder:
        (folder / "a").write_text("")
    with pytest.raises(WriteError, match="no empty folder"), new_folder(str(tmp_path / "out")):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "a"]
