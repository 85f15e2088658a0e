"""What pairing by content knows of the two runs besides their values: places and templates."""

from functools import cache

from tensortui.core.dump import BY_NAME
from tensortui.match.likeness import Edge, disagreement
from tensortui.match.pair import Pair, Pool
from tensortui.match.sequences import Places
from tensortui.run.names import layer_templates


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
