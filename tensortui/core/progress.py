"""How long work reports its progress, and learns that it is no longer wanted."""


class Cancelled(Exception):
    """Raised from `Progress.advance` to abandon the work."""


class Progress:
    """Listens to nothing. Subclasses draw a bar, or raise Cancelled."""

    def begin(self, activity: str, total: int) -> None:
        """A stage starts that will advance by about `total`."""

    def advance(self, amount: int) -> None:
        """Called at least once per block, possibly from several threads."""


SILENT = Progress()
