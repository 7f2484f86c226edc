"""Scratch memory for kernels."""

from typing import Any

import numpy as np

_LINE = 64  # bytes
_BLOCK = 2**16


class Arena:
    """Gives zeros that start on a cache line and share none with other memory. Small ones come from one block."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def zeros(self, size: int, dtype: Any = np.int64) -> np.ndarray:
        n_bytes = -(-size * np.dtype(dtype).itemsize // _LINE) * _LINE
        if n_bytes > _BLOCK // 2:
            return np.ndarray(size, dtype, _aligned(n_bytes))
        if n_bytes >= len(self._free):
            self._free = _aligned(_BLOCK)
        own, self._free = self._free, self._free[n_bytes:]
        return np.ndarray(size, dtype, own)


def _aligned(n_bytes: int) -> np.ndarray:
    block = np.zeros(n_bytes + _LINE, np.uint8)  # pages that stay unused cost nothing
    return block[-block.ctypes.data % _LINE :][:n_bytes]
