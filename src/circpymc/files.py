"""Writing files so that a failure never damages an earlier one."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from circpymc.errors import InputError

type PathLike = str | os.PathLike[str]


def check_writable(folder: Path, size: int = 0) -> None:
    """Create `folder` if need be, and raise unless `size` bytes can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            free = shutil.disk_usage(folder).free
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    if free <= size:
        raise InputError(
            f"The disk of {folder} has {free / 1e6:,.1f} MB free and about {size / 1e6:,.1f} MB "
            "are needed. Free some space or choose another folder."
        )


def write_atomically(path: PathLike, content: bytes) -> Path:
    """Write a whole file or leave the earlier one as it was."""
    target = Path(path).expanduser()
    check_writable(target.parent, len(content))
    with _replacing(target.resolve()) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return target


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.is_file():
            # Patients' files are often closed to others: a new version must stay so.
            partial.touch()
            shutil.copymode(target, partial)
        yield partial
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}. It was left as it was.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
