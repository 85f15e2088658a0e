"""The table of docs/performance.md."""

import shutil

from tests.benchmarks import explorer, generation, kernel, pairing, process

_PARTS = (
    process.small_pairs,
    kernel.large_pair,
    pairing.foreign_names,
    generation.decode_steps,
    pairing.nameless_prints,
    explorer.quitting,
)


def rows(folder):
    for part in _PARTS:
        (own := folder / part.__name__).mkdir()
        yield from part(own)
        shutil.rmtree(own)
