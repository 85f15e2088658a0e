"""`print(tensor)` in PyTorch, NumPy, JAX, MLX, TensorFlow, candle, ttnn, ExecuTorch and MLIR."""

import os
import re

from tensortui.core.boxes import MAX_RANK
from tensortui.core.errors import FormatError
from tensortui.formats.contents import UNREAD_PRINT
from tensortui.formats.logs.brackets import VALUE
from tensortui.formats.logs.labels import ARGUMENTS, label_after, like, logger_prefix
from tensortui.formats.logs.one_print import Print, Proof, add_print
from tensortui.formats.logs.reader import Log, Match, Place, Reader
from tensortui.formats.logs.text import COLOUR, Chunk

_CONTEXT = 600  # bytes on either side of the brackets that may describe them
_MAX_WEAK = 10_000  # weak prints kept before a sure one; a training log has a loss on each line
_MAX_FOREIGN = 50  # lines of other output in a row, after which a print counts as broken
_WRAPPED = rb"(?:ensor\(|rray\(|dense<)%b(?:(?=\[)|(?P<scalar>%b|\"0x\w*+\"|(?<=<))(?=[,)>]))" % (
    ARGUMENTS,
    VALUE,
)
_APART = rb"(?<![\w\](\[])(?=\[\s*+(?:\[|%b(?:[,\s]|\][ \t]*+(?:[\r\n]|\Z))))" % VALUE
# Right after a word, brackets are an index unless they hold fractions.
_JOINED = rb"(?<!\[)(?=\[{1,%d}+ *+[-+]?+\d++\.\d*+(?:e[-+]\d++)?+[, ])" % MAX_RANK
_BARE = rb"(?:%b|%b)" % (_APART, _JOINED)
# Up to four are most likely a shape or an index.
_WHOLE_NUMBERS = rb"\[(?:[-\d ]++,){1,3}+[-\d ]*+\](?!\s*+Tensor\[)"
_START = re.compile(rb"%b|(?=\[)(?:\A|(?!%b))%b" % (_WRAPPED, _WHOLE_NUMBERS, _BARE))
_LINE = re.compile(rb"[^\r\n]*+")
_OPENERS = re.compile(rb"[\s\[]*+")
_PROSE = re.compile(r"(?i)(readme|license|changelog).*|.*\.(md|rst|html?|py|ipynb|ya?ml|toml|json)")


class Prints(Reader):
    markers = (b"ensor(", b"rray(", b"dense<")
    header = re.compile(_WRAPPED)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.wanted = not _PROSE.fullmatch(os.path.basename(log.file.path))
        self.found: list[tuple[Print, Proof]] = []
        self.doubts: list[tuple[int, FormatError]] = []  # broken lists; count beside a sure print
        self.is_sure = False
        self.current: Print | None = None
        self.prefix = like(b"")
        self.between = b""  # the text since the last print
        self.starts_line = True  # whether `between` begins at the start of a line
        self.line_end: tuple[Chunk | None, int] = None, 0
        self.skip = 0  # bytes of the next chunk that belong to the last print

    @property
    def _others(self) -> bool:
        """In a log of another format, bare brackets are that format's rows."""
        return bool(self.log.tensors) or self.log.has_rows

    def feed(self, chunk: Chunk) -> None:
        text, at = chunk.text, self.skip
        if self.current:
            at = self._read_lines(chunk, 0)
        since = at
        marked = any(map(chunk.may_hold, self.markers))
        if self.wanted and (marked or (not self._others and b"[" in text)):
            pattern = self.header if self._others else _START
            while not self.current and (start := pattern.search(text, at)):
                self._remember(text, since, start.end() - len(start["scalar"] or b""))
                since = start.end() - len(start["scalar"] or b"")
                at = max(self._start(chunk, start), start.start() + 1)
                since = since if self.between else at
                if at > len(text):
                    break
        self._remember(text, since, len(text))
        self.skip = max(0, at - len(text))

    def begin(self, chunk: Chunk, header: Match) -> None:
        self._start(chunk, header)

    def _remember(self, text: bytes, start: int, end: int) -> None:
        self.between = (self.between + text[max(start, end - _CONTEXT) : end])[-_CONTEXT:]

    def _start(self, chunk: Chunk, start: Match) -> int:
        place = Place.of(chunk, start.start())
        self.current = new = Print(place, self.between, self.starts_line, bool(start[0]))
        # After another print on its line, that one's last row would pass for a logger's time.
        if self.starts_line or b"\n" in self.between or b"\r" in self.between:
            self.prefix = like(logger_prefix(chunk.before(start.start())))
        if (scalar := start["scalar"]) is None:
            return self._read_lines(chunk, start.end(), first=True)
        if scalar.startswith(b'"') or not scalar:
            new.blob = scalar[3:-1] or None
        else:
            new.nest.add_values(scalar)
        return self._close(chunk, start.end())

    def _read_lines(self, chunk: Chunk, at: int, first: bool = False) -> int:
        """Returns where the print ends, or the end of the chunk if it goes on."""
        text, current = chunk.text, self.current
        assert current
        while at < len(text):
            if not at <= self.line_end[1] or self.line_end[0] is not chunk or not first:
                self.line_end = chunk, _end(_LINE, text, at)  # one line may hold many prints
            end = self.line_end[1]
            start = at if first else _end(self.prefix, text, at, end)
            if first or current.nest.accepts(text, start, end):
                try:
                    stop = current.nest.take(text, start, end)
                except FormatError as error:
                    if current.nest.rank == MAX_RANK:  # or each bracket would be tried in turn
                        return self._give_up(error, max(_end(_OPENERS, text, at), at + first))
                    return self._give_up(error, at + first)
                if current.nest.closed:
                    return self._close(chunk, stop)
                current.lines, current.foreign = current.lines + 1, 0
            else:
                current.foreign += 1
                if current.foreign > _MAX_FOREIGN or self.header.search(text, at, end):
                    return self._give_up(FormatError("its last rows are missing"), at)
            at, first = end + 1, False
        return len(text)

    def _give_up(self, error: FormatError, at: int) -> int:
        current, self.current = self.current, None
        assert current
        nest, lost = current.nest, (current.place.line, FormatError(f"{UNREAD_PRINT}: {error}"))
        if current.wrapped:
            has_values = nest.literals.count > 0 or nest.rank == MAX_RANK or current.is_constant
            is_lost = has_values and not current.is_code
        elif self._others or (nest.has_commas and nest.rank > 1):  # lists may differ in length
            is_lost = False
        else:
            is_lost = nest.literals.count > 0 and current.lines > 2 and not nest.has_commas
            if not is_lost and current.has_many_floats and len(self.doubts) < _MAX_WEAK:
                self.doubts.append(lost)
        if is_lost:
            self.log.reject(*lost)
        return at

    def _close(self, chunk: Chunk, at: int) -> int:
        current, self.current = self.current, None
        assert current
        after, (file, offset, size) = chunk.text[at : at + _CONTEXT], chunk.extent
        if len(after) < _CONTEXT:
            after += COLOUR.sub(b"", file.read(offset + size, _CONTEXT))
        lines = after.split(b"\n")
        after = b"\n".join([lines[0], *(line[_end(self.prefix, line, 0) :] for line in lines[1:])])
        current.suffix, length = label_after(after)
        current.after = after[length:]
        alone = current.place.line == 1 and not self.found and not current.after.strip()
        self.log.one_print = alone and len(after) < _CONTEXT
        meant = self.log.one_print and (current.wrapped or not current.before.strip())
        proof = Proof.SURE if meant else current.proof()
        if proof is Proof.NONE:
            return at
        self.is_sure = self.is_sure or proof is Proof.SURE
        if self.is_sure or len(self.found) < _MAX_WEAK:
            self.found.append((current, proof))
        self.between, self.starts_line = b"", False
        return at + length

    def finish(self) -> None:
        if (cut := self.current) and cut.nest.literals.count and cut.proof() is Proof.SURE:
            self.found.append((cut, Proof.SURE))
        found = [(each, proof) for each, proof in self.found if each.wrapped or not self._others]
        if any(proof is Proof.SURE for _, proof in found):
            for doubt in self.doubts:
                self.log.reject(*doubt)
            for each, _ in found:
                try:
                    add_print(self.log, each)
                except FormatError as error:
                    self.log.reject(each.place.line, error)


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, end: int = 1 << 62) -> int:
    """Where a match ends, for a pattern that always matches."""
    found = pattern.match(text, start, end)
    return found.end() if found else start
