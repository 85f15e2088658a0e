"""The C extension, if the install could compile it. Everything works without it, more slowly."""

import os


def _chosen() -> str:
    wanted = os.environ.get("TENSORTUI_KERNEL")
    if wanted == "numpy":
        return wanted
    try:
        from tensortui.native import _extension
    except ImportError:
        return "numpy"
    return wanted if wanted == "portable" else _extension.FASTEST


KERNEL = _chosen()  # `avx2`, `portable` or `numpy`
