"""Prints the table in docs/findings.md: `python -m tests.explain.rates`."""

from tests.explain.planting import FAULTS, NOISES, findings, patternless, planted

SEEDS = range(5000, 5100)  # not those of the tests
PATTERNLESS = range(5000, 6000)


def right(kind, noise):
    firsts = (findings(*planted(kind, noise, seed))[:1] for seed in SEEDS)
    return sum(first[0].kind == kind for first in firsts if first)


if __name__ == "__main__":
    print(f"| Planted | {' | '.join(NOISES)} |\n|{'---|' * (len(NOISES) + 1)}")
    for kind in FAULTS:
        print(f"| `{kind}` | {' | '.join(str(right(kind, noise)) for noise in NOISES)} |")
    claims = sum(bool(findings(*patternless(seed))) for seed in PATTERNLESS)
    print(f"\n{claims} of {len(PATTERNLESS)} faults without a pattern got a finding")
