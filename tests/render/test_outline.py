import numpy as np

from tensortui.core.arrays import from_array
from tensortui.render.outline import Group, lone_nodes


def tree(names):
    def shape(nodes):
        return [{n.label: shape(n.children)} if isinstance(n, Group) else n.label for n in nodes]

    return shape(lone_nodes([from_array(name, np.zeros(1)) for name in names.split()], "ref"))


def test_layers_take_in_what_lies_between_and_node_numbers_are_none():
    assert tree("embd q-0 node_1 mask k-0 node_25 q-1 node_26 k-1 node_27 out") == [
        "embd",
        {"layer 0": ["q-0", "node_1", "mask", "k-0"]},
        "node_25",
        {"layer 1": ["q-1", "node_26", "k-1"]},
        "node_27",
        "out",
    ]


def test_folders_hold_layers_and_names_lose_what_the_group_says():
    assert tree("s0/h.0.a s0/h.0.b s0/h.1.a s0/h.1.b s1/x") == [
        {"s0/": [{"layer 0": ["a", "b"]}, {"layer 1": ["a", "b"]}]},
        "s1/x",
    ]


def test_the_order_is_never_changed_to_form_a_group():
    assert tree("a-0 a-1 a-2 a-3 a-4 b-0 b-1") == ["a-0", "a-1", "a-2", "a-3", "a-4", "b-0", "b-1"]
