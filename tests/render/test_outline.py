import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.dump import Dump
from tensortui.render.outline import Group, lone_items
from tensortui.run.nodes import Run


def tree(names):
    def shape(items):
        return [{n.label: shape(n.children)} if isinstance(n, Group) else n.label for n in items]

    dump = Dump("", {name: from_array(name, np.zeros(1)) for name in names.split()})
    return shape(lone_items(Run(dump), "ref", dump))


def test_layers_take_in_what_lies_between_and_node_numbers_are_none():
    assert tree("embd q-0 node_1 mask k-0 node_25 q-1 node_26 k-1 node_27 out") == [
        "embd",
        {"layer 0": ["q-0", "node_1", "mask", "k-0", "node_25"]},
        {"layer 1": ["q-1", "node_26", "k-1", "node_27"]},
        "out",
    ]


def test_folders_hold_layers_and_names_lose_what_the_group_says():
    assert tree("enc/h.0.a enc/h.0.b enc/h.1.a enc/h.1.b dec/x") == [
        {"enc/": [{"layer 0": ["a", "b"]}, {"layer 1": ["a", "b"]}]},
        "dec/x",
    ]


def test_the_order_is_never_changed_to_form_a_group():
    assert tree("a-0 a-1 a-2 a-3 a-4 b-0 b-1") == ["a-0", "a-1", "a-2", "a-3", "a-4", "b-0", "b-1"]
