"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from tunbridge.runtime.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes | Iterable[bytes]) -> None:
    """Replace the file at `path`. A failure or a kill part-way leaves the old file as it was."""
    content = [content] if isinstance(content, bytes) else content
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as file:  # a pipe or a device must not be replaced
                file.writelines(content)
        else:
            _replace(Path(path).resolve(), content)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from error


def _replace(target: Path, content: Iterable[bytes]) -> None:
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
