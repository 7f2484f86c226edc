"""The tasks of one fit."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import dask
from distributed import Client, Future


class Cluster(ExitStack):
    """When the fit ends, however it does, the workers drop all that they hold for it."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client, self.threads, self.device = client, client.nthreads(), "cpu"
        if not self.threads:
            raise RuntimeError("The Dask cluster has no workers. Start some, and call client.wait_for_workers.")
        self._futures: list[Future] = []
        self.callback(lambda: self.drop(self._futures))
        self.enter_context(client.as_current())  # which actors bind to

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        """The scheduler keeps the arguments, and so can run the task again if its worker is lost."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._futures.append(self.client.submit(function, *arguments, pure=False, **options))
        return self._futures[-1]

    def partitions(self, delayed: list[Any]) -> list[Future]:
        self._futures += (futures := self.client.compute(delayed))
        return futures

    def shared(self, value: Any) -> Future:
        """Send a value once, for many tasks. Unlike one that is scattered, it outlives any worker."""
        return self.submit(_Constant(value))

    def drop(self, futures: list[Future]) -> None:
        """Let results go once the tasks that read them are done."""
        keys = {future.key for future in futures}
        self._futures = [future for future in self._futures if future.key not in keys]
        for future in futures:
            future.release()

    def computed(self, values: Any) -> Any:
        """Return the same containers, with each Dask collection in them on the client."""
        collections, repack = dask.base.unpack_collections(values)
        return repack([self.client.compute(one).result() for one in collections])[0]


class _Constant:
    """Dask would look through a value's containers for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __call__(self) -> Any:
        return self._value
