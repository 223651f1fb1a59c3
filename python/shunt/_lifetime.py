"""A team's life and its symmetric memory."""

from __future__ import annotations

import ctypes
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_void_p
from typing import Any, TypeVar

from . import _library
from ._bootstrap import Group, ProcessGroup, enter_context
from ._library import TYPE_BYTES, ArgumentError, check
from ._tensors import Allocation, Stream, Tensor, stream_handle, type_code, type_name

Self = TypeVar("Self", bound="TeamBase")

# Closing is collective, so no garbage collector can do it. These keep the callbacks alive.
_open_teams: set[TeamBase] = set()


class TeamBase:
    def __init__(self, group: Group) -> None:
        """Collective. It takes over the group; see from_mpi() and from_process_group()."""
        self._library = _library.library()
        self._group = group
        self.rank, self.size = group.rank, group.size
        self.device = enter_context()
        self._allocations: list[tuple[int, weakref.ref[Allocation]]] = []
        self._raised: BaseException | None = None
        self._callbacks = _library.Callbacks(
            self.rank,
            self.size,
            None,
            _library.ALLGATHER(self._guarded(self._allgather)),
            _library.BARRIER(self._guarded(lambda _: group.allgather(None))),
        )
        handle = c_void_p()
        self._check(self._library.shunt_team_create_from(byref(self._callbacks), byref(handle)))
        self._handle = self._unclosed = handle.value
        _open_teams.add(self)

    @classmethod
    def from_mpi(cls: type[Self], comm: Any) -> Self:
        """Collective over an mpi4py intracommunicator, on the current GPU."""
        if comm.Is_inter():
            raise ArgumentError("comm is an intercommunicator")
        return cls(comm.Dup())

    @classmethod
    def from_process_group(cls: type[Self], group: Any = None) -> Self:
        """Collective over a torch.distributed group, by default the world, on the current GPU."""
        distributed = sys.modules.get("torch.distributed")
        if not distributed or not distributed.is_initialized():
            raise ArgumentError("call torch.distributed.init_process_group first")
        return cls(ProcessGroup(group))

    def split(self: Self, colour: int, key: int = 0) -> Self:
        """Collective. The ranks that give the same colour, ordered by key and then by rank."""
        self._require_open()
        if min(self._group.allgather(colour)) < 0:
            raise ArgumentError("a rank's colour is negative")
        return type(self)(self._group.Split(colour, key))

    def _allgather(self, _: int, mine: int, everyones: int, size: int) -> None:
        data = b"".join(self._group.allgather(ctypes.string_at(mine, size)))
        ctypes.memmove(everyones, data, min(len(data), size * self.size))

    def _guarded(self, function: Callable[..., object]) -> Callable[..., int]:
        """No exception can cross C, so _check() raises it when the C function has returned."""

        def callback(*arguments: object) -> int:
            try:
                function(*arguments)
            except BaseException as error:
                self._raised = error
                return 1
            return 0

        return callback

    def _check(self, status: int) -> None:
        raised, self._raised = self._raised, None
        if raised:
            raise raised
        check(status)

    def _require_open(self) -> None:
        if not self._handle:
            raise ArgumentError("the team is closed")

    @property
    def route(self) -> str:
        """That of the latest call: "nvls", "peer" or "nccl"."""
        return str(self._library.shunt_team_route(self._handle).decode())

    def set_timeout(self, seconds: float) -> None:
        """How long this rank's GPU waits for another's, in the calls that follow."""
        self._require_open()
        check(self._library.shunt_team_set_timeout(self._handle, seconds))

    def check(self) -> None:
        """Raises DeadTeamError if a call that has run has failed. It does not wait."""
        self._require_open()
        check(self._library.shunt_team_status(self._handle))

    def synchronize(self, stream: Stream) -> None:
        """Waits for the stream, within the team's time limit, and then does as check()."""
        self._require_open()
        check(self._library.shunt_team_synchronize(self._handle, stream_handle(stream)))

    def allocate(self, size: int) -> Allocation:
        """Collective. Bytes of symmetric memory, as an object with __cuda_array_interface__."""
        self._require_open()
        self._free_unused()
        address = c_void_p()
        self._check(self._library.shunt_malloc(self._handle, size, byref(address)))
        allocation = Allocation(address.value or 0, size)
        self._allocations.append((address.value or 0, weakref.ref(allocation)))
        return allocation

    def empty(self, shape: int | Sequence[int], dtype: Any) -> Tensor:
        """Collective. Symmetric memory: a PyTorch tensor for a torch dtype, or else a CuPy array.

        Once no rank has a tensor that refers to it, the next empty() or close() frees it.
        """
        shape = (shape,) if isinstance(shape, int) else tuple(shape)
        if min(shape, default=1) < 1:
            raise ArgumentError(f"shape is {shape}, which has no elements")
        if type(dtype).__module__ != "torch" and "cupy" not in sys.modules:
            raise ArgumentError(f"dtype is {dtype}, which is not PyTorch's; import cupy first")
        size = math.prod(shape) * TYPE_BYTES[type_code("dtype", type_name(dtype))]
        return self.allocate(size).as_tensor(shape, dtype, self.device)

    def _free_unused(self) -> None:
        in_use = self._group.allgather([bool(alive()) for _, alive in self._allocations])
        for index in reversed(range(len(self._allocations))):
            if not any(theirs[index] for theirs in in_use):
                address, _ = self._allocations.pop(index)
                self._check(self._library.shunt_free(self._unclosed, address))

    def close(self) -> None:
        """Collective. Destroy the graphs that hold the team's calls first.

        While a rank has a tensor of the team's memory, the rest is left to a later close().
        """
        self._handle = None
        if not self._unclosed:
            return
        self._free_unused()
        if self._allocations:
            return
        self._library.shunt_team_destroy(self._unclosed)
        self._unclosed = None
        _open_teams.discard(self)
        self._group.Free()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # The other ranks may not have the exception, and this one would wait for them.
        if kind is None:
            self.close()
