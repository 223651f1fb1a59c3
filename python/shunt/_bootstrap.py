"""How a team's ranks reach each other on the host, and their CUDA context."""

from __future__ import annotations

import ctypes
import pickle
import sys
import uuid
from abc import ABC, abstractmethod
from typing import Any, Protocol, TypeVar

from ._library import UnavailableError

T = TypeVar("T")


class Group(Protocol):
    """The part of an mpi4py communicator that a team uses."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def allgather(self, value: T, /) -> list[T]: ...
    def Split(self, colour: int, key: int, /) -> Group: ...
    def Free(self) -> None: ...


class _TorchGroup(ABC):
    rank: int
    size: int

    @abstractmethod
    def allgather(self, value: T, /) -> list[T]: ...

    def Split(self, colour: int, key: int, /) -> Group:
        wishes = sorted(self.allgather((colour, key, self.rank, uuid.uuid4().hex)))
        members = [(rank, name) for theirs, _, rank, name in wishes if theirs == colour]
        return _Part(members[0][1], [rank for rank, _ in members].index(self.rank), len(members))

    def Free(self) -> None:
        return


class ProcessGroup(_TorchGroup):
    """The same of a torch.distributed process group."""

    def __init__(self, group: Any) -> None:
        self._torch, self._group = sys.modules["torch.distributed"], group
        self.rank, self.size = self._torch.get_rank(group), self._torch.get_world_size(group)

    def allgather(self, value: T, /) -> list[T]:
        values = [value] * self.size
        self._torch.all_gather_object(values, value, self._group)
        return values


class _Part(_TorchGroup):
    """Its ranks meet in the job's store. New process groups need every rank to make them all."""

    def __init__(self, name: str, rank: int, size: int) -> None:
        self._store = sys.modules["torch.distributed.distributed_c10d"]._get_default_store()
        self._name, self._rounds, self.rank, self.size = name, 0, rank, size

    def allgather(self, value: T, /) -> list[T]:
        self._rounds += 1
        keys = [f"shunt/{self._name}/{self._rounds}/{rank}" for rank in range(self.size)]
        self._store.set(keys[self.rank], pickle.dumps(value))
        return [pickle.loads(self._store.get(key)) for key in keys]


def enter_context() -> int:
    """Returns the current context's device. Without one it takes GPU 0, as the runtime does."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"there is no CUDA driver: {error}") from None

    def call(name: str, *arguments: object) -> None:
        if result := getattr(driver, name)(*arguments):
            raise UnavailableError(f"there is no GPU to use: {name} gave CUDA error {result}")

    context, device = ctypes.c_void_p(), ctypes.c_int()
    call("cuInit", 0)
    call("cuCtxGetCurrent", ctypes.byref(context))
    if not context:
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call("cuCtxSetCurrent", context)
    call("cuCtxGetDevice", ctypes.byref(device))
    return device.value
