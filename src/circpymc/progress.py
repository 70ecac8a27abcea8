"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


class Progress:
    """One line that names the current stage and shows how far it has come."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self._bar = bar

    def stage(self, name: str) -> None:
        """Begin a stage."""
        if self._bar is not None:
            self._bar.n = 0
            self._bar.set_postfix_str(name)

    def advance(self, share: float) -> None:
        """Show that a share of the stage is done."""
        if self._bar is not None:
            self._bar.n = min(share, 1.0)
            self._bar.update(0)


SILENT = Progress()


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Progress]:
    """A bar on standard error, or a silent stand-in."""
    if not shown:
        yield SILENT
        return
    with tqdm(
        desc=title, total=1, miniters=0, bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}"
    ) as bar:
        progress = Progress(bar)
        yield progress
        progress.stage("done")
        bar.n = 1
