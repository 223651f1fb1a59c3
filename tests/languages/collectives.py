"""Collectives through mpi4py, on CuPy arrays or else on plain driver allocations.

With the argument "cupy", it is a failure if CuPy cannot be used.
"""

import ctypes
import os
import sys

from mpi4py import MPI

N = 1000
comm = MPI.COMM_WORLD.Dup()
rank, ranks = comm.rank, comm.size
root = ranks - 1
counts = [N - r for r in range(ranks)]
offsets = [sum(counts[:r]) for r in range(ranks)]


class Driver:
    """Arrays of 32-bit integers that need nothing but libcuda.so.1."""

    def __init__(self):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.device, self.addresses = ctypes.c_int(), []
        count, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGetCount", ctypes.byref(count))
        self.call("cuDeviceGet", ctypes.byref(self.device), rank % count.value)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self.device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        result = getattr(self.cuda, name)(*arguments)
        if result != 0:
            raise RuntimeError(f"{name} returned {result}")

    def array(self, values):
        host, address = (ctypes.c_int32 * len(values))(*values), ctypes.c_void_p()
        size = ctypes.c_size_t(ctypes.sizeof(host))
        self.call("cuMemAlloc_v2", ctypes.byref(address), size)
        self.addresses.append(address)
        self.call("cuMemcpyHtoD_v2", address, host, size)
        return DriverArray(self, address, len(values))

    def close(self):
        for address in self.addresses:
            self.call("cuMemFree_v2", address)
        self.call("cuDevicePrimaryCtxRelease_v2", self.device)


class DriverArray:
    def __init__(self, driver, address, count):
        self.driver, self.address, self.count = driver, address, count
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": (count,),
            "typestr": "<i4",
            "data": (address.value, False),
        }

    def tolist(self):
        host = (ctypes.c_int32 * self.count)()
        self.driver.call("cuMemcpyDtoH_v2", host, self.address, ctypes.c_size_t(ctypes.sizeof(host)))
        return list(host)


class CuPy:
    def __init__(self):
        import cupy

        self.cupy = cupy
        cupy.cuda.Device(rank % cupy.cuda.runtime.getDeviceCount()).use()

    def array(self, values):
        return self.cupy.array(values, dtype="int32")

    def close(self):
        pass


def open_gpu():
    if "SIM_WORLD" in os.environ:  # The simulated driver cannot carry CuPy.
        return Driver()
    try:
        return CuPy()
    except ImportError:
        if "cupy" in sys.argv:
            raise
        return Driver()


def last_route():
    function = ctypes.CDLL(None).shunt_last_route
    function.restype = ctypes.c_char_p
    return function().decode()


def series(r, first, count):
    return [r + first + i for i in range(count)]


def sums(first, count):
    return [sum(r + first + i for r in range(ranks)) for i in range(count)]


def from_each(piece):
    return [value for r in range(ranks) for value in piece(r)]


def check(name, call, expected):
    """call(send, recv) must be offloaded. Both arrays begin as this rank's series."""
    send, recv = (gpu.array(series(rank, 0, N * ranks)) for _ in range(2))
    call(send, recv)
    route, right = last_route(), recv.tolist()[: len(expected)] == expected
    if route not in ("peer", "nvls", "nccl") or not right:
        print(f"FAIL {name}: route {route}, {'right' if right else 'wrong'} values", flush=True)
        comm.Abort(1)


gpu = open_gpu()
uneven = (counts, offsets)
mine = ([counts[rank]] * ranks, [r * N for r in range(ranks)])
check("Allreduce", comm.Allreduce, sums(0, N * ranks))
check("Allreduce in place", lambda _, b: comm.Allreduce(MPI.IN_PLACE, b), sums(0, N * ranks))
check("Reduce", lambda a, b: comm.Reduce(a, b, root=root), sums(0, N * ranks) if rank == root else [])
check("Bcast", lambda _, b: comm.Bcast(b, root), series(root, 0, N * ranks))
check("Reduce_scatter", lambda a, b: comm.Reduce_scatter([a, sum(counts), MPI.INT], [b, counts[rank], MPI.INT], counts),
      sums(offsets[rank], counts[rank]))
check("Reduce_scatter_block", lambda a, b: comm.Reduce_scatter_block(a, [b, N, MPI.INT]), sums(rank * N, N))
check("Allgather", lambda a, b: comm.Allgather([a, N, MPI.INT], b), from_each(lambda r: series(r, 0, N)))
check("Allgatherv", lambda a, b: comm.Allgatherv([a, counts[rank], MPI.INT], [b, uneven, MPI.INT]),
      from_each(lambda r: series(r, 0, counts[r])))
check("Alltoall", comm.Alltoall, from_each(lambda r: series(r, rank * N, N)))
check("Alltoallv", lambda a, b: comm.Alltoallv([a, mine, MPI.INT], [b, uneven, MPI.INT]),
      from_each(lambda r: series(r, rank * N, counts[r])))

# Pickled objects travel in collectives on host buffers.
if comm.allgather(rank) != list(range(ranks)) or last_route() != "mpi":
    sys.exit("FAIL allgather of objects")

# Shunt may export these although the MPI lacks them, and mpi4py then calls them.
child, request = comm.Idup(MPI.INFO_ENV)
request.Wait()
check("Allreduce after Idup", child.Allreduce, sums(0, N * ranks))
child.Free()
if hasattr(ctypes.CDLL(None), "MPI_Allreduce_init"):
    total = (ctypes.c_int * 1)(1)
    request = comm.Allreduce_init(MPI.IN_PLACE, [total, MPI.INT])
    request.Start()
    request.Wait()
    request.Free()
    if total[0] != ranks:
        sys.exit("FAIL Allreduce_init")
comm.Free()
gpu.close()
if rank == 0:
    print(f"ok mpi4py with {type(gpu).__name__} arrays")
