"""Arrays for the package's tests: PyTorch's, CuPy's, or some that have only DLPack."""

import ctypes
import math
import struct
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

# By name: DLPack's code, and struct's letter. A bfloat16 is the upper half of a float.
TYPES = {
    "int16": (0, "h"),
    "int32": (0, "i"),
    "float16": (2, "e"),
    "bfloat16": (4, "H"),
    "float32": (2, "f"),
    "float64": (2, "d"),
}
driver = ctypes.CDLL("libcuda.so.1")
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def cuda(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


class DLManagedTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("rank", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
        *(("context", c_void_p), ("deleter", c_void_p)),
    )


class Array:
    def __init__(self, base, dtype, shape, device, strides=None, offset=0):
        self.base, self.dtype, self.shape, self.device = base, dtype, shape, device
        self.strides, self.offset = strides, offset
        self.itemsize = struct.calcsize(TYPES[dtype][1])

    def __dlpack_device__(self):
        return (1, 0) if self.device is None else (2, self.device)

    def __dlpack__(self, stream):
        assert stream != 0, "DLPack has no stream 0"
        numbers = c_int64 * len(self.shape)
        self.exported = DLManagedTensor(
            *(self.base, *self.__dlpack_device__(), len(self.shape)),
            *(TYPES[self.dtype][0], 8 * self.itemsize, 1),
            *(numbers(*self.shape), self.strides and numbers(*self.strides), self.offset),
        )
        return new_capsule(ctypes.addressof(self.exported), b"dltensor", None)

    def reshape(self, *shape):
        shape = (math.prod(self.shape),) if shape == (-1,) else shape
        return Array(self.base, self.dtype, shape, self.device, offset=self.offset)

    def __getitem__(self, part):
        first, end, step = part.indices(self.shape[0])
        shape, offset = (len(range(first, end, step)),), self.offset + first * self.itemsize
        return Array(self.base, self.dtype, shape, self.device, (step,), offset)

    @property
    def T(self):
        return Array(self.base, self.dtype, self.shape[::-1], self.device, (1, self.shape[1]))


class DLPack:
    def __init__(self, rank):
        count, context, self.allocations = ctypes.c_int(), c_void_p(), []
        cuda("cuInit", 0)
        cuda("cuDeviceGetCount", byref(count))
        self.device = rank % count.value
        cuda("cuDevicePrimaryCtxRetain", byref(context), self.device)
        cuda("cuCtxSetCurrent", context)

    def new(self, values, dtype="float32"):
        if dtype == "bfloat16":
            values = [struct.unpack("2H", struct.pack("f", value))[1] for value in values]
        data, address = struct.pack(f"{len(values)}{TYPES[dtype][1]}", *values), c_void_p()
        cuda("cuMemAlloc_v2", byref(address), c_size_t(len(data)))
        cuda("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))
        self.allocations.append(address)
        return Array(address.value, dtype, (len(values),), self.device)

    def on_host(self):
        return Array(0, "float32", (1,), None)

    def symmetric(self, team, values):
        allocation, source = team.allocate(4 * len(values)), self.new(values)
        array = source.reshape(-1)
        array.owner, array.base = allocation, allocation.__cuda_array_interface__["data"][0]
        self.copy(array, source)
        return array

    def copy(self, to, source):
        places = (c_void_p(array.base + array.offset) for array in (to, source))
        cuda("cuMemcpyAsync", *places, c_size_t(to.itemsize * math.prod(to.shape)), None)

    def read(self, array):
        layout = struct.Struct(f"{math.prod(array.shape)}{TYPES[array.dtype][1]}")
        data = ctypes.create_string_buffer(layout.size)
        cuda("cuMemcpyDtoH_v2", data, c_void_p(array.base + array.offset), c_size_t(layout.size))
        values = list(layout.unpack(data))
        if array.dtype == "bfloat16":
            return [struct.unpack("f", struct.pack("2H", 0, value))[0] for value in values]
        return values

    def close(self):
        for address in self.allocations:
            cuda("cuMemFree_v2", address)
        cuda("cuDevicePrimaryCtxRelease_v2", self.device)


class Torch:
    def __init__(self, rank):
        import torch

        self.torch = torch
        torch.cuda.set_device(rank % torch.cuda.device_count())

    def new(self, values, dtype="float32"):
        return self.torch.tensor(values, dtype=getattr(self.torch, dtype), device="cuda")

    def on_host(self):
        return self.torch.zeros(1)

    def symmetric(self, team, values):
        return team.empty(len(values), self.torch.float32).copy_(self.new(values))

    def copy(self, to, source):
        to.copy_(source)

    def read(self, array):
        return array.reshape(-1).tolist()

    def close(self):
        pass


class CuPy:
    def __init__(self, rank):
        import cupy

        self.cupy = cupy
        cupy.cuda.Device(rank % cupy.cuda.runtime.getDeviceCount()).use()

    def new(self, values, dtype="float32"):
        return self.cupy.array(values, dtype="float16" if dtype == "bfloat16" else dtype)

    def on_host(self):
        return self.new([0]).get()

    def symmetric(self, team, values):
        array = team.empty(len(values), self.cupy.float32)
        self.copy(array, self.new(values))
        return array

    def copy(self, to, source):
        to[...] = source

    def read(self, array):
        return array.reshape(-1).tolist()

    def close(self):
        pass
