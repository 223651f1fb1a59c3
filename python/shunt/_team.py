"""A team's stream calls. Each checks its tensors' sizes, which C cannot, and translates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import Array, byref, c_size_t
from functools import lru_cache
from typing import Any, Literal

from . import _library
from ._bootstrap import Group
from ._library import NO_RANK, OPERATIONS, TYPE_BYTES, TYPE_NAMES, ArgumentError, Options, check
from ._lifetime import TeamBase
from ._tensors import (
    Buffer,
    Matrix,
    Stream,
    Tensor,
    find_framework,
    find_matrix,
    frameworks,
    stream_handle,
    type_code,
    type_name,
)

Operation = Literal["sum", "prod", "min", "max"]
Counts = Sequence[int] | None


def _operation(op: str) -> int:
    if op not in OPERATIONS:
        raise ArgumentError(f"op is {op!r}; expected one of {', '.join(OPERATIONS)}")
    return OPERATIONS[op]


def _check_type(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise ArgumentError(f"{name} has the type {TYPE_NAMES[found]}, not {TYPE_NAMES[expected]}")


def _check_count(name: str, found: int, expected: int, or_more: bool = False) -> None:
    if found < expected or (found > expected and not or_more):
        raise ArgumentError(f"{name} has {found} elements, and needs {expected}")


@lru_cache
def _equal_counts(count: int, ranks: int) -> Array[c_size_t]:
    return (c_size_t * ranks)(*[count] * ranks)


class Team(TeamBase):
    """Ranks that make the same calls in the same order, by the rules of shunt.h.

    A call is enqueued on `stream`, or else on the current stream of its first tensor's framework,
    and can be captured in a graph. Tensors are contiguous, and counts are in elements, by rank.
    Where counts are left out the ranks' blocks are equal, and without displacements they adjoin.
    """

    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self._beside_gemm: tuple[int, int] | None = None  # Its options and its stream.

    def _begin(
        self, name: str, tensor: Tensor, options: Options | None, stream: Stream
    ) -> tuple[object, int]:
        if not self._handle:
            self._require_open()
        if self._beside_gemm:
            return options._words if options else self._beside_gemm[0], self._beside_gemm[1]
        if stream is not None:
            return options and options._words, stream_handle(stream)
        framework = frameworks.get(type(tensor)) or find_framework(name, tensor)
        return options and options._words, framework.current_stream(self.device)

    def _buffer(self, name: str, tensor: Tensor, stream: int, code: int | None = None) -> Buffer:
        framework = frameworks.get(type(tensor)) or find_framework(name, tensor)
        buffer = framework.buffer(name, tensor, self.device, stream)
        if code is not None and buffer[2] != code:
            _check_type(name, buffer[2], code)
        return buffer

    def _by_rank(self, name: str, values: Sequence[int]) -> Array[c_size_t]:
        if len(values) != self.size or min(values) < 0:
            raise ArgumentError(f"{name} is {list(values)}, and needs {self.size} counts")
        return (c_size_t * self.size)(*values)

    def _blocks(
        self, name: str, total: int, counts: Counts, displacements: Counts = None
    ) -> tuple[Array[c_size_t], Array[c_size_t] | None]:
        if counts is None and displacements is None and total % self.size == 0:
            return _equal_counts(total // self.size, self.size), None
        if counts is None and total % self.size:
            raise ArgumentError(f"{name} has {total} elements, which {self.size} does not divide")
        counts = [total // self.size] * self.size if counts is None else counts
        sizes = self._by_rank(f"the counts of {name}", counts)
        if displacements is None:
            _check_count(name, total, sum(counts), or_more=True)
            return sizes, None
        places = self._by_rank(f"the displacements of {name}", displacements)
        ends = [place + count for place, count in zip(displacements, counts, strict=True) if count]
        _check_count(name, total, max(ends, default=0), or_more=True)
        return sizes, places

    def allreduce(
        self,
        send: Tensor,
        recv: Tensor = None,
        op: Operation = "sum",
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """Without `recv`, the result replaces `send`."""
        words, handle = self._begin("send", send, options, stream)
        source, count, code = self._buffer("send", send, handle)
        destination = source
        if recv is not None:
            destination, room, _ = self._buffer("recv", recv, handle, code)
            _check_count("recv", room, count)
        status = self._library.shunt_allreduce(
            self._handle, source, destination, count, code, _operation(op), words, handle
        )
        if status:
            check(status)

    def allgather(
        self,
        send: Tensor,
        recv: Tensor,
        counts: Counts = None,
        displacements: Counts = None,
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """`send` may be this rank's own place in `recv`."""
        words, handle = self._begin("send", send, options, stream)
        source, count, code = self._buffer("send", send, handle)
        destination, room, _ = self._buffer("recv", recv, handle, code)
        sizes, places = self._blocks("recv", room, counts, displacements)
        _check_count("send", count, sizes[self.rank])
        arguments = source, destination, sizes, places, code, words, handle
        check(self._library.shunt_allgatherv(self._handle, *arguments))

    def reduce_scatter(
        self,
        send: Tensor,
        recv: Tensor,
        counts: Counts = None,
        op: Operation = "sum",
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """`recv` may be this rank's own piece of `send`."""
        words, handle = self._begin("send", send, options, stream)
        source, count, code = self._buffer("send", send, handle)
        destination, room, _ = self._buffer("recv", recv, handle, code)
        sizes, _ = self._blocks("send", count, counts)
        _check_count("recv", room, sizes[self.rank])
        arguments = source, destination, sizes, code, _operation(op), words, handle
        check(self._library.shunt_reduce_scatter(self._handle, *arguments))

    def alltoall(
        self,
        send: Tensor,
        recv: Tensor,
        send_counts: Counts = None,
        recv_counts: Counts = None,
        send_displacements: Counts = None,
        recv_displacements: Counts = None,
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        words, handle = self._begin("send", send, options, stream)
        source, count, code = self._buffer("send", send, handle)
        destination, room, _ = self._buffer("recv", recv, handle, code)
        sent = self._blocks("send", count, send_counts, send_displacements)
        received = self._blocks("recv", room, recv_counts, recv_displacements)
        arguments = source, *sent, destination, *received, code, words, handle
        check(self._library.shunt_alltoallv(self._handle, *arguments))

    def alltoall_scratch(self, recv_counts: Sequence[int], dtype: Any) -> int:
        """The elements of scratch that alltoall_pipelined() needs."""
        self._require_open()
        code, size = type_code("dtype", type_name(dtype)), c_size_t()
        counts = self._by_rank("recv_counts", recv_counts)
        check(self._library.shunt_alltoallv_scratch(self._handle, counts, code, byref(size)))
        return size.value // TYPE_BYTES[code]

    def alltoall_pipelined(
        self,
        send: Tensor,
        scratch: Tensor,
        unpack: Callable[[int, Tensor], object],
        send_counts: Counts = None,
        recv_counts: Counts = None,
        send_displacements: Counts = None,
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """Calls unpack(rank, block) for each block, which enqueues its work on the call's stream.

        A block is a flat slice of `send` or of `scratch`. An exception there leaves the team dead.
        """
        words, handle = self._begin("send", send, options, stream)
        source, count, code = self._buffer("send", send, handle)
        workspace, room, _ = self._buffer("scratch", scratch, handle, code)
        sent = self._blocks("send", count, send_counts, send_displacements)
        received = sent[0] if recv_counts is None else self._by_rank("recv_counts", recv_counts)

        def hand_over(_: int, sender: int, block: int, length: int, __: int) -> None:
            tensor, start = (send, source) if sender == self.rank else (scratch, workspace)
            first = (block - start) // TYPE_BYTES[code]
            unpack(sender, tensor.reshape(-1)[first : first + length])

        callback = _library.UNPACK(self._guarded(hand_over))
        arguments = source, *sent, received, code, workspace, room * TYPE_BYTES[code], callback
        self._check(
            self._library.shunt_alltoallv_pipelined(self._handle, *arguments, None, words, handle)
        )

    def sendrecv(
        self,
        send: Tensor,
        to: int | None,
        recv: Tensor,
        source: int | None,
        *,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """A rank of None leaves out that direction, whose tensor may then be None too."""
        name, first = ("recv", recv) if send is None else ("send", send)
        words, handle = self._begin(name, first, options, stream)
        code = self._buffer(name, first, handle)[2]
        arguments: list[int] = []
        for name, tensor, rank in ("send", send, to), ("recv", recv, source):
            is_absent = tensor is None and rank is None
            arguments += (0, 0) if is_absent else self._buffer(name, tensor, handle, code)[:2]
            arguments.append(NO_RANK if rank is None else rank)
        check(self._library.shunt_sendrecv(self._handle, *arguments, code, words, handle))

    def _gemm(
        self, tensors: tuple[Tensor, Tensor, Tensor], alpha: float, beta: float, stream: int
    ) -> tuple[_library.Gemm, Matrix, Matrix]:
        """By columns, out = x @ weight is weight' x'. Also returns x and out, for their rows."""
        x, weight, out = (
            find_matrix(name, tensor, self.device, stream)
            for name, tensor in zip(("x", "weight", "out"), tensors, strict=True)
        )
        _check_type("weight", weight.type, x.type)
        _check_type("out", out.type, x.type)
        if out.is_transposed:
            raise ArgumentError("out is not contiguous")
        if (x.columns, out.columns) != (weight.rows, weight.columns):
            raise ArgumentError(
                f"weight is {weight.rows} x {weight.columns}, but x has {x.columns} columns "
                f"and out has {out.columns}"
            )
        places: list[int] = []
        for matrix in weight, x, out:
            places += matrix.address, matrix.rows if matrix.is_transposed else matrix.columns
        sizes = weight.columns, max(x.rows, out.rows), weight.rows
        transposes = weight.is_transposed, x.is_transposed
        return _library.Gemm(x.type, *transposes, *sizes, alpha, beta, *places), x, out

    def _shards(self, rows: Counts, own: int, total: int, names: tuple[str, str]) -> object:
        rows = [own] * self.size if rows is None else rows
        shards = self._by_rank("rows", rows)
        if (own, total) != (rows[self.rank], sum(rows)):
            raise ArgumentError(
                f"{names[0]} has {own} rows and {names[1]} has {total}, "
                f"but the ranks' shards have {list(rows)}"
            )
        return shards

    def _workspace(self, name: str, tensor: Tensor, like: Matrix, rows: int, stream: int) -> int:
        address, room, _ = self._buffer(name, tensor, stream, like.type)
        _check_count(name, room, rows * like.columns, or_more=True)
        return address

    def allgather_gemm(
        self,
        x: Tensor,
        weight: Tensor,
        out: Tensor,
        gathered: Tensor,
        rows: Counts = None,
        *,
        transposed_x: bool = False,
        alpha: float = 1,
        beta: float = 0,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """out = alpha * (all ranks' rows of x) @ weight + beta * out.

        In all GEMMs, `x` and `weight` may be the .T of contiguous matrices. Here all ranks say that
        of x by `transposed_x`, since a shard of one row would not show it. `gathered` has room for
        all of x, and unless that is transposed it ends up holding it.
        """
        words, handle = self._begin("x", x, options, stream)
        gemm, own, whole = self._gemm((x, weight, out), alpha, beta, handle)
        if own.is_transposed != transposed_x and min(own.rows, own.columns) > 1:
            layout = "a .T" if own.is_transposed else "contiguous"
            raise ArgumentError(f"x is {layout}, but transposed_x is {transposed_x}")
        gemm.transpose_b, gemm.ldb = transposed_x, own.rows if transposed_x else own.columns
        shards = self._shards(rows, own.rows, whole.rows, ("x", "out"))
        address = self._workspace("gathered", gathered, own, whole.rows, handle)
        arguments = byref(gemm), shards, address, words, handle
        check(self._library.shunt_allgather_gemm(self._handle, *arguments))

    def gemm_reduce_scatter(
        self,
        x: Tensor,
        weight: Tensor,
        out: Tensor,
        partials: Tensor,
        rows: Counts = None,
        *,
        alpha: float = 1,
        beta: float = 0,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """out = this rank's rows of the sum of all ranks' alpha * x @ weight, + beta * out.

        `partials` is workspace for a whole x @ weight.
        """
        words, handle = self._begin("x", x, options, stream)
        gemm, whole, own = self._gemm((x, weight, out), alpha, beta, handle)
        shards = self._shards(rows, own.rows, whole.rows, ("out", "x"))
        address = self._workspace("partials", partials, own, whole.rows, handle)
        arguments = byref(gemm), shards, address, words, handle
        check(self._library.shunt_gemm_reduce_scatter(self._handle, *arguments))

    def _whole_gemm(
        self, tensors: tuple[Tensor, Tensor, Tensor], alpha: float, beta: float, stream: int
    ) -> tuple[_library.Gemm, Matrix]:
        gemm, x, out = self._gemm(tensors, alpha, beta, stream)
        if x.rows != out.rows:
            raise ArgumentError(f"x has {x.rows} rows, and out has {out.rows}")
        return gemm, out

    def gemm_allreduce(
        self,
        x: Tensor,
        weight: Tensor,
        out: Tensor,
        partials: Tensor = None,
        *,
        alpha: float = 1,
        beta: float = 0,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """out = the sum of all ranks' alpha * x @ weight, + beta * rank 0's out."""
        words, handle = self._begin("x", x, options, stream)
        gemm, result = self._whole_gemm((x, weight, out), alpha, beta, handle)
        workspace = out if partials is None else partials
        address = self._workspace("partials", workspace, result, result.rows, handle)
        check(self._library.shunt_gemm_allreduce(self._handle, byref(gemm), address, words, handle))

    def gemm_overlap(
        self,
        x: Tensor,
        weight: Tensor,
        out: Tensor,
        communicate: Callable[[], object],
        *,
        alpha: float = 1,
        beta: float = 0,
        options: Options | None = None,
        stream: Stream = None,
    ) -> None:
        """out = alpha * x @ weight + beta * out, beside the team's calls that communicate() makes.

        Those go on a stream of the team's own, so it must enqueue nothing else that they need.
        """
        words, handle = self._begin("x", x, options, stream)
        gemm, _ = self._whole_gemm((x, weight, out), alpha, beta, handle)

        def run(_: int, __: int, their_options: int, their_stream: int | None) -> None:
            self._beside_gemm = their_options, their_stream or 0
            try:
                communicate()
            finally:
                self._beside_gemm = None

        callback = _library.COMMUNICATE(self._guarded(run))
        arguments = byref(gemm), callback, None, words, handle
        self._check(self._library.shunt_gemm_overlap(self._handle, *arguments))
