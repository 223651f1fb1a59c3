"""What the Python package adds to a call, beside the same C function with ready arguments.

Usage: mpiexec -n 1 python python_call.py
"""

import ctypes
import timeit
from collections.abc import Callable

import cupy
import torch
from mpi4py import MPI

import shunt
from shunt._library import library


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=2000, repeat=20)) / 2000 * 1e6


def main() -> None:
    """An empty call launches nothing. What ctypes takes is that of a call which C refuses."""
    with shunt.Team.from_mpi(MPI.COMM_SELF) as team:
        arguments = None, None, 0, 8, 0, None, None
        function = library().shunt_allreduce
        handle = ctypes.c_void_p(team._handle)
        in_c = microseconds(lambda: function(handle, *arguments))
        in_ctypes = microseconds(lambda: function(None, *arguments))
        for name, x in ("PyTorch", torch.zeros(0, device="cuda")), ("CuPy", cupy.zeros(0)):
            calls: list[Callable[..., None]] = [team.allreduce, team.allgather]
            for call in calls:
                whole = microseconds(lambda: call(x, x))  # noqa: B023
                print(f"{name}, {call.__name__}: {whole - in_c + in_ctypes:.1f} us added")


if __name__ == "__main__":
    main()
