"""How a team's ranks reach each other on the host, and their CUDA context."""

from __future__ import annotations

import ctypes
import sys
from operator import itemgetter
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


class ProcessGroup:
    """The same of a torch.distributed process group, with its ranks in any order."""

    def __init__(self, group: Any, members: list[int] | None = None) -> None:
        self._torch = sys.modules["torch.distributed"]
        self._group = group or self._torch.group.WORLD
        self._is_own = members is not None
        self._members = members or self._torch.get_process_group_ranks(self._group)
        self.rank: int = self._members.index(self._torch.get_rank())
        self.size = len(self._members)

    def allgather(self, value: T, /) -> list[T]:
        pairs: list[Any] = [None] * self.size
        self._torch.all_gather_object(pairs, (self.rank, value), self._group)
        return [value for _, value in sorted(pairs, key=itemgetter(0))]

    def Split(self, colour: int, key: int, /) -> ProcessGroup:
        wishes = sorted(self.allgather((colour, key, self.rank)))
        members = [self._members[rank] for theirs, _, rank in wishes if theirs == colour]
        backend = self._torch.get_backend(self._group)
        group = self._torch.new_group(members, backend=backend, use_local_synchronization=True)
        return ProcessGroup(group, members)

    def Free(self) -> None:
        if self._is_own:
            self._torch.destroy_process_group(self._group)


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
