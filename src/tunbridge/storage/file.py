"""The saved file: a safetensors container whose array `tree` holds JSON. See docs/saving.md."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from tunbridge.runtime.atomic import PathLike, write_atomically
from tunbridge.runtime.errors import InputError
from tunbridge.storage.tree import Packer, Unpacker

FORMAT_VERSION = 1


def save(model: Any, path: PathLike) -> None:
    """Write a model or a distribution. If that fails, a file already at `path` is untouched."""
    if isinstance(model, str | os.PathLike):
        raise InputError("The model comes first: tb.save(model, path).")
    packer = Packer()
    tree = json.dumps(packer.pack(model), allow_nan=False, separators=(",", ":")).encode()
    arrays = packer.arrays | {"tree": np.frombuffer(tree, np.uint8)}
    metadata = {"tunbridge": str(FORMAT_VERSION), "sha256": _digest(arrays)}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def load(
    path: PathLike,
    program: Callable[..., Any] | None = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    A posterior needs its `program` again in order to predict, and the arguments of its fit as well
    in order to be extended or compared.
    """
    model = _read(path)
    if program is not None:
        if getattr(model, "origin", None) is None:
            raise InputError(f"{path} holds a {type(model).__name__}, which has no program.")
        model.origin.attach(program, args, kwargs)
    elif args is not None or kwargs is not None:
        raise InputError("args and kwargs go with a program: tb.load(path, program=f, args=...).")
    return model


def _read(path: PathLike) -> Any:
    metadata, arrays = _open(Path(path))
    version = metadata.get("tunbridge", "")
    if not version.isdecimal():
        raise InputError(f"{path} is not a Tunbridge model.")
    if int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer Tunbridge; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade Tunbridge."
        )
    if metadata.get("sha256") != _digest(arrays):
        raise InputError(f"{path} is damaged: its checksum does not match.")
    try:
        return Unpacker(arrays).unpack(json.loads(arrays["tree"].tobytes()))
    except Exception as error:  # whatever a malformed tree provokes, the cause is the file
        raise InputError(f"{path} is damaged, or from a newer Tunbridge: {error}.") from error


def _open(file: Path) -> tuple[dict[str, str], dict[str, NDArray[Any]]]:
    try:
        with file.open("rb") as raw:
            head = raw.read(512)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            metadata = opened.metadata() or {}
            names = opened.keys() if "tunbridge" in metadata else []
            return metadata, {name: opened.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, OSError, TypeError, ValueError):
        if b'"tunbridge"' in head or b'"sha256"' in head:
            raise InputError(f"{file} is truncated or damaged.") from None
        raise InputError(f"{file} is not a Tunbridge model, or is truncated.") from None


def _digest(arrays: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.name} {list(arrays[name].shape)}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
