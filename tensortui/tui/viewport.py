"""Where the user is in a tensor: a slice, an order of its axes, a cursor and a block."""

from dataclasses import dataclass, replace
from math import prod

from tensortui.core.boxes import Box, Index, Shape, box_shape, ravel, unravel, whole
from tensortui.core.selection import Selection, index_in_tensor
from tensortui.core.tensor import Tensor
from tensortui.core.views import select, transpose


@dataclass(frozen=True)
class Viewport:
    """`at` and `anchor` count along the axes as they are shown."""

    shape: Shape  # of the whole tensor
    selection: Selection
    axes: tuple[int, ...]  # of the slice, in the order shown
    at: Index
    anchor: Index | None = None  # the block's other corner
    corner: tuple[int, int] = (0, 0)  # the line and the column at which the page started

    @staticmethod
    def start(shape: Shape, selection: Selection | None = None) -> "Viewport":
        selection = whole(shape) if selection is None else selection
        rank = sum(not isinstance(key, int) for key in selection)
        return Viewport(shape, selection, tuple(range(rank)), (0,) * rank)

    @property
    def labels(self) -> tuple[range, ...]:
        """The tensor's own indices along each axis shown."""
        kept = [range(1) if k is None else k for k in self.selection if not isinstance(k, int)]
        return tuple(kept[axis] for axis in self.axes)

    @property
    def index_form(self) -> tuple[int | str, ...]:
        """For each axis of the tensor: the axis shown that it is, or else its fixed index."""
        shown = iter(self._unshuffled)
        form = [str(key) if isinstance(key, int) else next(shown) for key in self.selection]
        return tuple(f for f, key in zip(form, self.selection, strict=True) if key is not None)

    @property
    def shown_shape(self) -> Shape:
        return box_shape(self.labels)

    @property
    def size(self) -> int:
        return prod(self.shown_shape)

    @property
    def is_sliced(self) -> bool:
        return self.selection != whole(self.shape)

    @property
    def is_transposed(self) -> bool:
        return list(self.axes) != sorted(self.axes)

    @property
    def position(self) -> int:
        return ravel(self.at, self.shown_shape)

    @property
    def index(self) -> Index:
        """The cursor in the whole tensor."""
        return index_in_tensor(self.selection, tuple(self.at[a] for a in self._unshuffled))

    @property
    def block(self) -> Box | None:
        if self.anchor is None:
            return None
        corners = zip(self.at, self.anchor, strict=True)
        return tuple(range(min(a, b), max(a, b) + 1) for a, b in corners)

    @property
    def _unshuffled(self) -> list[int]:
        return [self.axes.index(axis) for axis in range(len(self.axes))]

    def shown(self, tensor: Tensor) -> Tensor:
        return transpose(select(tensor, self.selection) if self.is_sliced else tensor, self.axes)

    @property
    def chosen(self) -> Selection:
        """The block, else the slice, else the tensor; always with its own order of axes."""
        if (block := self.block) is None:
            return self.selection
        parts = iter(block[axis] for axis in self._unshuffled)

        def narrowed(key: range | None) -> range | None:
            part = next(parts)
            return key and key[part.start : part.stop]

        return tuple(key if isinstance(key, int) else narrowed(key) for key in self.selection)

    def moved(self, position: int) -> "Viewport":
        return replace(self, at=unravel(position, self.shown_shape))

    def holding(self, index: Index) -> "Viewport | None":
        """With the cursor on an element of the whole tensor, if the slice has it."""
        wanted, at = iter(index), []
        for key in self.selection:
            if key is None:
                at.append(0)
            elif (number := next(wanted)) not in ([key] if isinstance(key, int) else key):
                return None
            elif isinstance(key, range):
                at.append(key.index(number))
        return replace(self, at=tuple(at[axis] for axis in self.axes))

    def sliced(self, selection: Selection | None) -> "Viewport":
        """The cursor stays on its element where it can."""
        fresh = Viewport.start(self.shape, selection)
        return (self.size and fresh.holding(self.index)) or fresh

    def showing(self, rows: int, columns: int) -> "Viewport":
        """With these two axes of the slice down and across the pane."""
        axes = (*(a for a in range(len(self.axes)) if a not in (rows, columns)), rows, columns)
        at = tuple(self.at[self.axes.index(axis)] for axis in axes)
        return replace(self, axes=axes, at=at, anchor=None)
