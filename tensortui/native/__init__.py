"""The C extension, if the install could compile it. Everything works without it, more slowly."""

import os


def _builds() -> tuple[str, ...]:
    try:
        from tensortui.native import _extension
    except ImportError:
        return ()
    return ("portable", "avx2", "avx512")[: _extension.BUILDS]


BUILDS = _builds()  # of the C kernel that this processor runs, the slowest first
_kernels, _wanted = ("numpy", *BUILDS), os.environ.get("TENSORTUI_KERNEL", "")
KERNEL = _wanted if _wanted in _kernels else _kernels[-1]
