"""No modules import each other in a circle, not even within a function or for types only."""

from graphlib import TopologicalSorter

import pytest


def test_there_is_no_import_circle():
    grimp = pytest.importorskip("grimp", reason="comes with the lint extra")
    graph = grimp.build_graph("tensortui", cache_dir=None)
    modules = graph.modules  # a package names itself where it imports its C extension
    imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100  # or CycleError names one
