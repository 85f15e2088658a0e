import re

from tensortui.tui.keys import ACTIONS
from tests.helpers import ROOT

SPELLINGS = {
    "arrows": ["up", "down", "left", "right"],
    "PgUp": ["pageup"],
    "PgDn": ["pagedown"],
    "Esc": ["escape"],
}


def test_the_manual_lists_exactly_the_keys_that_are_bound():
    table = (ROOT / "docs" / "explorer.md").read_text().partition("## Keys")[2]
    cells = re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE)
    written = re.findall(r"`(.+?)`", " ".join(cells))
    keys = [k for w in written for k in SPELLINGS.get(w, [w.lower() if len(w) > 1 else w])]
    assert sorted(keys) == sorted(ACTIONS)
