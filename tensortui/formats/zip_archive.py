"""ZIP archives: NumPy's `.npz`, or the work of `torch.save`. The members tell which."""

from functools import partial

from tensortui.formats import npy, torch_save
from tensortui.formats.contents import Contents, container
from tensortui.formats.raw_spec import RawSpec
from tensortui.formats.zip_members import MAGIC, Member, open_archive
from tensortui.storage.files import File

_EMPTY_ARCHIVE = b"PK\x05\x06"
_EXTENSIONS = (".npz", ".pt", ".pth", ".ckpt", ".bin")


def read(file: File, name: str, head: bytes, raw: RawSpec | None = None) -> Contents | None:
    if not head.startswith((MAGIC, _EMPTY_ARCHIVE)):
        return None
    members, problems = open_archive(file)
    arrays = {path: member for path, member in members.items() if path.endswith(".npy")}
    if pickle := next((path for path in members if path.endswith("/data.pkl")), None):
        contents = torch_save.read_archive(members, pickle.removesuffix("data.pkl"), name)
    elif arrays or file.path.endswith(_EXTENSIONS):
        contents = container(
            (path.removesuffix(".npy"), partial(_array, member, raw))
            for path, member in arrays.items()
        )
    else:
        return None
    contents.problems[:0] = problems
    return contents


def _array(member: Member, raw: RawSpec | None) -> Contents:
    return npy.read_member(member.open(), raw)
