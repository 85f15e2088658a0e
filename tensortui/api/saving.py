"""`--save-config`"""

from dataclasses import replace

from tensortui.comparison import Comparison
from tensortui.export.atomic import write_text
from tensortui.export.paths import input_files
from tensortui.formats.config import config_text
from tensortui.match.by_name import rules_of


def save_config(path: str, run: Comparison) -> None:
    """The run's settings, with its pairs as rules. It replaces an earlier config, never a dump."""
    found = rules_of(run.plan.pairs, run.ref, run.test)
    found = {a: b for a, b in found.items() if (a + b).isprintable()}  # TOML has no invalid bytes
    # The user's own rules stay, even those for tensors that this run lacks.
    settings = replace(run.settings, pairs={**found, **run.settings.pairs})
    inputs = input_files(settings, run.ref, run.test)
    write_text(path, config_text(settings, path), force=True, inputs=inputs)
