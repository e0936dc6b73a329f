"""Atomic writing of several files: all are replaced in full, or none changes."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from stationcast.utils.errors import WriteError

_LOCK_TIMEOUT_SECONDS = 600


def resolve_path(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


def is_same_file(first_path: str | Path, second_path: str | Path) -> bool:
    """Return whether two paths name one file, also through links or another letter case."""
    first, second = resolve_path(first_path), resolve_path(second_path)
    return first == second or (first.exists() and second.exists() and first.samefile(second))


@contextmanager
def _translate_write_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from None


class AtomicWriter(ExitStack):
    """A context that writes temporary files, and renames them all if it exits without error."""

    def __init__(self) -> None:
        super().__init__()
        self.target_paths: dict[Path, Path] = {}  # by temporary path

    @contextmanager
    def open_file(self, path: str | Path) -> Iterator[BinaryIO]:
        """Open a temporary file that replaces `path` when the writer exits."""
        target = resolve_path(path)
        temporary_path = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
        with _translate_write_errors(path):
            if target.exists() and not target.is_file():
                raise OSError("it is not a regular file")
            with temporary_path.open("xb") as file:
                self.callback(temporary_path.unlink, missing_ok=True)
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary_path)
        self.target_paths[temporary_path] = target

    def acquire_lock(self, target_path: Path) -> None:
        """Block other processes that lock `target_path` until the writer exits."""
        from filelock import FileLock

        with _translate_write_errors(target_path):
            self.enter_context(
                FileLock(target_path.with_name(f".{target_path.name}.lock"), _LOCK_TIMEOUT_SECONDS)
            )

    def __exit__(self, *exception_info: Any) -> None:
        try:
            if exception_info[0] is None:
                for temporary_path, target in self.target_paths.items():
                    with _translate_write_errors(target):
                        temporary_path.replace(target)
        finally:
            super().__exit__(*exception_info)
