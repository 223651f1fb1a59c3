"""The declarations of shunt.h, and its statuses as exceptions."""

from __future__ import annotations

import ctypes
from ctypes import CFUNCTYPE, c_char_p, c_double, c_int, c_size_t, c_void_p
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

# shunt_type_t, by the names that all frameworks use.
TYPE_NAMES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
TYPE_BYTES = (1, 1, 4, 4, 8, 8, 2, 2, 4, 8)
OPERATIONS = {"sum": 0, "prod": 1, "min": 2, "max": 3}
NO_RANK = -1


class Error(RuntimeError):
    """A failure of Shunt's, with its message."""


class ArgumentError(Error, ValueError):
    """Nothing has been enqueued, and the call can be made again."""


class UnavailableError(Error):
    """The team has no route for stream calls, or there is no cuBLASLt."""


class DeadTeamError(Error):
    """A rank has failed or did not come in time. The team can only be closed."""


def failure(status: int) -> Error:
    kinds = {1: ArgumentError, 7: UnavailableError, 8: DeadTeamError}
    return kinds.get(status, Error)(library().shunt_last_error().decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise failure(status)


@dataclass(frozen=True)
class Options:
    """shunt_options_t. All ranks give the same.

    `symmetric` promises that the buffers which shunt.h lists for the call lie at the same place of
    the same Team.empty() memory on all ranks. `equal_k` promises that their GEMMs have the same k.
    """

    symmetric: bool = False
    equal_k: bool = False
    sms: int = 0
    chunks: int = 0
    _words: ctypes.Array[c_int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        flags = bool(self.symmetric) | bool(self.equal_k) << 1
        object.__setattr__(self, "_words", (c_int * 8)(flags, self.sms, self.chunks))


ALLGATHER = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)
BARRIER = CFUNCTYPE(c_int, c_void_p)
UNPACK = CFUNCTYPE(c_int, c_void_p, c_int, c_void_p, c_size_t, c_void_p)
COMMUNICATE = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)


class Callbacks(ctypes.Structure):
    _fields_ = (
        *(("rank", c_int), ("size", c_int), ("context", c_void_p)),
        *(("allgather", ALLGATHER), ("barrier", BARRIER)),
    )


class Gemm(ctypes.Structure):
    _fields_ = (
        *(("type", c_int), ("transpose_a", c_int), ("transpose_b", c_int)),
        *(("m", c_size_t), ("n", c_size_t), ("k", c_size_t)),
        *(("alpha", c_double), ("beta", c_double)),
        *(("a", c_void_p), ("lda", c_size_t), ("b", c_void_p), ("ldb", c_size_t)),
        *(("c", c_void_p), ("ldc", c_size_t)),
    )


# A letter for each parameter: a pointer, a size_t, an int or a double.
_PARAMETERS = {
    "team_create_from": "pp",
    "team_destroy": "p",
    "team_route": "p",
    "team_set_timeout": "pd",
    "team_status": "p",
    "team_synchronize": "pp",
    "malloc": "psp",
    "free": "pp",
    "allreduce": "pppsiipp",
    "allgatherv": "pppppipp",
    "reduce_scatter": "ppppiipp",
    "alltoallv": "pppppppipp",
    "alltoallv_scratch": "ppip",
    "alltoallv_pipelined": "pppppipspppp",
    "sendrecv": "ppsipsiipp",
    "allgather_gemm": "pppppp",
    "gemm_reduce_scatter": "pppppp",
    "gemm_allreduce": "ppppp",
    "gemm_overlap": "pppppp",
}


@cache
def library() -> ctypes.CDLL:
    """Under `shunt run` it is the preloaded one, whose MPI calls then know symmetric memory."""
    loaded = ctypes.CDLL(None)
    if not hasattr(loaded, "shunt_allreduce"):
        loaded = ctypes.CDLL(str(Path(__file__).parent / "_prefix/lib/shunt/libshunt-api.so"))
    kinds = {"p": c_void_p, "s": c_size_t, "i": c_int, "d": c_double}
    for name, letters in _PARAMETERS.items():
        getattr(loaded, f"shunt_{name}").argtypes = [kinds[letter] for letter in letters]
    for name in "last_error", "last_route", "last_reason", "team_route":
        getattr(loaded, f"shunt_{name}").restype = c_char_p
    return loaded


def last_route() -> str:
    """The route of this thread's latest MPI collective under `shunt run`."""
    return str(library().shunt_last_route().decode())


def last_reason() -> str:
    """Why that call took its route, in the words of the report."""
    return str(library().shunt_last_reason().decode())
