"""Errors whose text is meant for the user."""


class TensortuiError(Exception):
    """The base of every error that tensortui raises on purpose."""


class UsageError(TensortuiError, ValueError):
    """An argument, a setting or typed text is wrong."""


class ReadError(TensortuiError):
    """A file cannot be read."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class WriteError(TensortuiError):
    """A file was not written."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path = path


class FormatError(TensortuiError):
    """Bytes make no sense. Whoever knows the file turns this into a ReadError."""


def os_cause(error: OSError) -> str:
    """The cause alone, without the number and the path that `str` adds."""
    return (error.strerror or str(error) or type(error).__name__).lower()


def missing_extra(feature: str, extra: str) -> str:
    return (
        f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in tensortui's folder"
    )
