"""Refuse work that the host's memory cannot hold, before the system kills the process for it."""

from contextlib import suppress
from pathlib import Path

_SMALL = 2**26  # bytes that are not worth a look
_CGROUP = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """Return what this process could still take: free memory and swap, within its container's limit."""
    import psutil

    available = psutil.virtual_memory().available + psutil.swap_memory().free
    with suppress(OSError, ValueError):  # there is no container, or its limit is "max"
        available = min(available, int((_CGROUP / "memory.max").read_text()) - psutil.Process().memory_info().rss)
    return max(available, 0)


def require_memory(n_bytes: int, purpose: str, advice: str) -> None:
    if n_bytes > _SMALL and n_bytes > (available := available_bytes()):
        sizes = f"about {n_bytes / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB is available"
        raise MemoryError(f"{purpose} needs {sizes}. {advice}")
