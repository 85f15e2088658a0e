"""What `--version` prints."""

from importlib.metadata import version

from tensortui.native import KERNEL

_KERNELS = {"avx512": "C, AVX-512", "avx2": "C, AVX2", "portable": "C, portable", "numpy": "NumPy"}


def version_text() -> str:
    return f"tensortui {version('tensortui')} (kernel: {_KERNELS[KERNEL]})"
