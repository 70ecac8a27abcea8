"""The output folder of a whole analysis: what is in it, and whether it may be written to."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from circpymc.errors import InputError
from circpymc.files import check_writable, write_atomically
from circpymc.sampling.settings import fresh_seed

_MANIFEST = "analysis.json"
_OWN_NAMES = ("report.html", "fits", "tables", "figures", "checkpoints", _MANIFEST)
_OWN_FILE = re.compile(r"report\.html|(fits|tables|figures)/[\w-]+\.(nc|csv|png|pdf)")


class Folder:
    """A folder with a manifest of its settings and files, by which an interrupted analysis resumes."""

    def __init__(
        self, path: Path, settings: Mapping[str, Any], seed: int | None, *, overwrite: bool, size: int
    ) -> None:
        self.path = path
        earlier = self._read_manifest()
        self._settings = json.loads(json.dumps(settings))
        is_same = earlier.get("settings") == self._settings and seed in (None, earlier.get("seed"))
        resumes = is_same and not earlier["finished"]
        if not resumes and not overwrite and any((path / name).exists() for name in _OWN_NAMES):
            kind = (
                "an unfinished analysis of other data or settings"
                if earlier and not earlier["finished"]
                else "earlier output"
            )
            raise InputError(f"{path} holds {kind}. Choose another folder, or pass --overwrite to replace it.")
        check_writable(path, size)
        self.seed = fresh_seed(earlier["seed"] if resumes else seed)
        self._files: list[str] = earlier["files"] if resumes else []
        if not resumes:
            self._remove(earlier.get("files", []))
        self._write_manifest(finished=False)

    def has(self, name: str) -> bool:
        """Whether this analysis has already written a file."""
        return name in self._files and (self.path / name).is_file()

    def add(self, name: str, content: bytes | None = None) -> None:
        """Write a file, or note one that was just written."""
        if content is not None:
            write_atomically(self.path / name, content)
        self._files = [*dict.fromkeys([*self._files, name])]
        self._write_manifest(finished=False)

    def finish(self) -> None:
        """Mark the analysis as complete."""
        self._write_manifest(finished=True)

    def _remove(self, names: list[str]) -> None:
        """Only what an earlier analysis wrote: whatever else is in the folder is the user's."""
        checkpoints = [*self.path.glob("checkpoints/sbc-*/*.npz"), *self.path.glob("checkpoints/sbc-*/checkpoint.json")]
        for file in [*(self.path / name for name in names if _OWN_FILE.fullmatch(str(name))), *checkpoints]:
            file.unlink(missing_ok=True)

    def _read_manifest(self) -> dict[str, Any]:
        try:
            stored = json.loads((self.path / _MANIFEST).read_bytes())
            return {
                "settings": stored["settings"],
                "seed": int(stored["seed"]),
                "files": list(stored["files"]),
                "finished": stored["finished"],
            }
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def _write_manifest(self, *, finished: bool) -> None:
        manifest = {
            "format": 1,
            "settings": self._settings,
            "seed": self.seed,
            "files": self._files,
            "finished": finished,
        }
        write_atomically(self.path / _MANIFEST, json.dumps(manifest, indent=1).encode())


def file_stem(title: str) -> str:
    """A file name for a title."""
    return re.sub(r"\W+", "-", title.lower(), flags=re.ASCII).strip("-")
