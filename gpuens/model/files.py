"""The container of a saved model: a safetensors file with a version, a JSON description and a checksum."""

import json
import os
import secrets
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

FORMAT = 3


class NewerFormat(ValueError):
    """The file is whole, but a later release wrote it."""


def _checksum(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    total = 0
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.data, zlib.crc32(f"{name} {array.dtype.str} {list(array.shape)}".encode(), total))
    return np.array([total], np.uint32)


def write_file(path: str | os.PathLike[str], description: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Replace the file at `path` in one step, or leave it as it is."""
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    named = {**arrays, "description": text, "gpuens_format": np.array([FORMAT], np.uint32)}
    named = {name: np.ascontiguousarray(array) for name, array in named.items()}
    content = safetensors.numpy.save(named | {"checksum": _checksum(named)})
    target = Path(path).resolve()
    partial = target.with_name(f".gpuens-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_file(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the description and the arrays."""
    arrays = safetensors.numpy.load(content)
    if "gpuens_format" not in arrays:
        raise ValueError("something else wrote it")
    if (version := arrays["gpuens_format"].item()) > FORMAT:
        raise NewerFormat(f"has format {version}, from a newer gpuens. This one reads up to {FORMAT}, so upgrade it.")
    if not np.array_equal(arrays.pop("checksum"), _checksum(arrays)):
        raise ValueError("its checksum does not match")
    return json.loads(arrays["description"].tobytes()), arrays
