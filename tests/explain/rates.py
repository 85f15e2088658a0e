"""How often planted faults are named: `python -m tests.explain.rates`."""

from tests.explain.planting import EXACT, FAULTS, NOISES, findings, is_named, patternless

SEEDS = range(5000, 5050)  # not those of the tests
PATTERNLESS = range(5000, 5500)

if __name__ == "__main__":
    print(f"of {len(SEEDS)}".ljust(14), *(noise.rjust(5) for noise in NOISES))
    for fault in FAULTS:
        noises = ["clean"] if fault in EXACT else NOISES
        named = (sum(is_named(fault, noise, seed) for seed in SEEDS) for noise in noises)
        print(fault.ljust(14), *(f"{count:5}" for count in named), flush=True)
    claims = sum(bool(findings(*patternless(seed))) for seed in PATTERNLESS)
    print(f"\n{claims} of {len(PATTERNLESS)} faults without a pattern got a finding")
