"""What pairing by content knows of the two runs besides their values: places and templates."""

from functools import cache

from tensortui.comparison.pairing.layers import layer_templates
from tensortui.comparison.pairing.likeness import Edge, disagreement
from tensortui.comparison.pairing.pair import Pair, Pool
from tensortui.comparison.pairing.sequences import Places
from tensortui.core.dump import BY_NAME


class Lineup:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.refs, self.tests = (list(side.tensors.values()) for side in (pool.ref, pool.test))
        self.ref_templates, self.test_templates = map(layer_templates, (pool.ref, pool.test))
        self.ref_place, self.test_place = (
            {name: at for at, name in enumerate(side)} for side in (pool.ref, pool.test)
        )
        self.in_order = BY_NAME not in (pool.ref.order, pool.test.order)
        self.error = cache(disagreement)

    def places(self, pair: Pair | Edge) -> Places:
        return self.ref_place[pair.ref.name], self.test_place[pair.test.name]
