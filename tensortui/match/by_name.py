"""Pairs from the user's rules and from names. Never by substring: `layer.1` is not `layer.10`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from tensortui.core.names import suggestion
from tensortui.match.pair import Pool

_PLACEHOLDER = re.compile(r"\{([a-z])\}")
_WORDS = re.compile(r"[^\W\d_]+|\d+")


def pair_by_rules(pool: Pool, rules: Mapping[str, str]) -> list[str]:
    """Returns a note for each rule that paired nothing. Rules for one name go first."""
    notes = []
    for ref_rule in sorted(rules, key=lambda rule: bool(_PLACEHOLDER.search(rule))):
        test_rule, before = rules[ref_rule], len(pool.pairs)
        tests = _matches(test_rule, pool.free_test)
        for numbers, name in _matches(ref_rule, pool.free_ref).items():
            if numbers in tests:
                pool.take(name, tests[numbers], "rule", f'the rule "{ref_rule}" = "{test_rule}"')
        if len(pool.pairs) == before:
            hint = _hint(ref_rule, pool.ref.tensors) or _hint(test_rule, pool.test.tensors)
            unpaired = f'the rule "{ref_rule}" = "{test_rule}" paired nothing{hint}'
            skipped = ref_rule in pool.ref and any(t.weight for t in pool.test.values())
            notes.append(f"the conversion lacks {test_rule}" if skipped else unpaired)
    return notes


def _matches(rule: str, names: Mapping[str, object]) -> dict[frozenset[tuple[str, int]], str]:
    """The names that fit a rule, by the numbers that stand in its placeholders."""
    parts = _PLACEHOLDER.split(rule)
    if len(parts) == 1:
        return {frozenset(): rule} if rule in names else {}
    pattern = re.compile("([0-9]{1,18})".join(map(re.escape, parts[::2])))
    return {
        frozenset(zip(parts[1::2], map(int, match.groups()), strict=True)): match[0]
        for match in map(pattern.fullmatch, names)
        if match
    }


def _hint(rule: str, names: Mapping[str, object]) -> str:
    return "" if _matches(rule, names) else suggestion(_PLACEHOLDER.sub("0", rule), names)


def pair_by_names(pool: Pool) -> None:
    for name, tensor in list(pool.free_ref.items()):
        if name in pool.free_test and not (tensor.nameless and pool.free_test[name].nameless):
            pool.take(name, name, "name", "the same name")
    refs, tests = (
        _by_words(name for name, tensor in side.items() if not tensor.nameless)
        for side in (pool.free_ref, pool.free_test)
    )
    for words, names in refs.items():
        if len(names) == 1 and len(tests.get(words, ())) == 1:
            pool.take(names[0], tests[words][0], "name", "the same but for case and separators")


def _by_words(names: Iterable[str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in names:
        # Numbers keep their bounds, or 1.10 would be 11.0.
        words = _WORDS.findall(name.casefold())
        grouped["".join(f"<{w.lstrip('0')}>" if w.isdigit() else w for w in words)].append(name)
    return grouped
