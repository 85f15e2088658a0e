"""What a runner is asked to do, and what it tells of the run."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

from tensortui.core.dtypes import Array
from tensortui.core.errors import ReadError, TensortuiError, WriteError
from tensortui.core.settings import Settings

Tokens = tuple[int, ...]

_MAX_CAUSE = 600  # characters; transformers lists every model that it knows

# A wrong RoPE base or window shows only at later positions, so it has over 32 tokens.
DEFAULT_PROMPT = (
    "The old lighthouse stood on a rock two miles from the coast. Every evening its keeper "
    "climbed the stairs, cleaned the glass, lit the lamp and wrote the weather into a book. "
    "One night in 1893 he saw"
)


@dataclass(frozen=True)
class Request:
    prompt: str | None = None
    generate: int = 0  # decode steps after the prompt
    arrays: Mapping[str, Array] = field(default_factory=dict)  # by the name of the input
    media: Mapping[str, Path] = field(default_factory=dict)  # `image` and `audio`
    filters: Settings = field(default_factory=Settings)
    cache: bool = False
    sides: int = 0  # in a check, how many are still to be recorded, with this one
    fed: tuple[Tokens, ...] = ()  # the other side's tokens, in place of prompt and choices
    outputs_only: bool = False  # so that the backend fuses what it would without us

    @property
    def text(self) -> str:
        return DEFAULT_PROMPT if self.prompt is None else self.prompt

    def filters_for(self, names: Iterable[str]) -> Settings:
        """In a check, globs that name nothing on this side are meant for the other."""
        if self.sides and not any(map(Settings(include=self.filters.include).chooses, names)):
            return Settings(exclude=self.filters.exclude)
        return self.filters


class Prompt(NamedTuple):
    """A text, and the tokens that a run cut it into."""

    text: str
    ids: Tokens
    adds_special: bool = True  # such as BOS
    parses_special: bool = True  # where the text spells them


class Recorded(NamedTuple):
    precision: str
    fed: tuple[Tokens, ...] = ()  # the token ids of each call, an encoder's first
    prompt: Prompt | None = None  # as its own tokenizer cut it, even if it was fed other tokens
    status: int = 0  # of its command, as a shell gives it
    unfused: str | None = None  # a note, if recording kept kernels from fusing


class Runner(Protocol):
    label: str

    @property
    def input_names(self) -> set[str]:
        """What `--input` may name."""

    @property
    def files(self) -> str | None:
        """The GGUF or the folder that has its weights and its vocabulary."""

    def record(self, path: Path, request: Request) -> Recorded: ...


def prompt_of(calls: Sequence[Tokens]) -> Tokens:
    """A long prompt comes in chunks, and decode steps have one token each."""
    return sum(takewhile(lambda ids: len(ids) > 1, calls), ()) or calls[0]


@contextmanager
def failing_as(model: str, what: str) -> Iterator[None]:
    """A backend, or a model's own code, may raise anything."""
    try:
        yield
    except (TensortuiError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:_MAX_CAUSE] or type(error).__name__
        if "trust_remote_code" in str(error):
            cause = "it needs code of its own, which is run only with --trust-remote-code"
        raise ReadError(model, f"{what}: {cause}") from None


def require_room(folder: Path, needed: float) -> None:
    if needed > shutil.disk_usage(folder).free:
        raise no_room(folder, needed)


def no_room(folder: Path, needed: float = 0) -> WriteError:
    free = shutil.disk_usage(folder).free
    lack = f"the dumps need about {needed / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free"
    return WriteError(
        str(folder),
        f"{lack if needed else 'the disk is full'}. Record "
        "fewer tensors, as with --include 'l_out-*' --include '*.layers.?', use a shorter input, "
        "or choose another disk (for check: --keep DIR)",
    )
