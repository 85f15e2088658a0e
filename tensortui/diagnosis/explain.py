"""The findings for a pair, best first."""

from tensortui.comparison.outcome import Outcome
from tensortui.comparison.verdict import Judged
from tensortui.core.progress import SILENT, Progress
from tensortui.diagnosis.finding import Finding


def explain(judged: Judged, outcome: Outcome, progress: Progress = SILENT) -> list[Finding]:
    """Reads bounded samples. Raises ReadError."""
    if judged.aligned.misfit and judged.differs:
        return [Finding(judged.aligned.misfit, judged.aligned.description)]
    return []
