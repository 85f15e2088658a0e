import pytest

from tensortui.run.names import templates


@pytest.mark.parametrize(
    ("below", "pattern"),
    [
        (["", ".0", ".1", ".2", ".3"], "layers.{n}.3"),
        (["", *(f".{n}{part}" for n in range(4) for part in ("", ".conv"))], "layers.1.{n}"),
    ],
)
def test_the_members_of_a_sequential_are_no_layers_but_the_blocks_of_a_stage_are(below, pattern):
    names = [f"layers.{n}{ending}" for n in range(3) for ending in below]
    assert templates(names)["layers.1.3"].pattern == pattern


def test_a_digit_in_a_name_is_not_its_layer():
    names = [f"norm{which}-{layer}" for layer in range(5) for which in (1, 2)]
    assert templates(names)["norm2-4"] == ("norm2-{n}", 4)
