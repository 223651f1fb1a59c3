"""Finds the memory of each framework's tensors. No framework is imported before its user has."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any, NamedTuple

from ._library import TYPE_NAMES, ArgumentError

Tensor = Any
"""A PyTorch tensor, a CuPy array, or any other object with __dlpack__."""

Stream = Any
"""A framework's stream, or its handle as an int."""

Buffer = tuple[int, int, int]
"""A tensor's address, its number of elements, and its shunt_type_t."""


class Layout(NamedTuple):
    address: int
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.
    type_name: str
    device: int | None  # None if it is on no GPU.


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return 0 in shape or all(
        size == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True))
    )


def type_name(dtype: object) -> str:
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")


def type_code(name: str, dtype: str) -> int:
    if dtype not in TYPE_NAMES:
        raise ArgumentError(f"{name} has the type {dtype}; expected one of {', '.join(TYPE_NAMES)}")
    return TYPE_NAMES.index(dtype)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        *(("data", c_void_p), ("device_type", c_int32), ("device", c_int32), ("rank", c_int32)),
        *(("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
    )


_DL_GPU_MEMORY = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_DL_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DL_LEGACY_STREAM = 1
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Framework:
    """Any that speaks DLPack. It has no current stream to ask for, so that is the default one."""

    def __init__(self) -> None:
        self.known_types: dict[object, int] = {}

    def current_stream(self, device: int) -> int:
        return 0

    def layout(self, tensor: Tensor, stream: int) -> Layout:
        if tensor.__dlpack_device__()[0] not in _DL_GPU_MEMORY:
            return Layout(0, (), (), "", None)
        # The producer orders its own work before the stream's. An unused capsule frees itself.
        capsule = tensor.__dlpack__(stream=stream or _DL_LEGACY_STREAM)
        seen = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        shape = seen.shape[: seen.rank]
        dense = [math.prod(shape[axis + 1 :]) for axis in range(seen.rank)]
        name = f"{_DL_KINDS.get(seen.code, 'other')}{seen.bits}"
        return Layout(
            (seen.data or 0) + seen.offset,
            shape,
            seen.strides[: seen.rank] if seen.strides else dense,
            name if seen.lanes == 1 else f"{name}x{seen.lanes}",
            seen.device,
        )

    def checked_layout(self, name: str, tensor: Tensor, device: int, stream: int) -> Layout:
        layout = self.layout(tensor, stream)
        if layout.device != device:
            place = "on no GPU" if layout.device is None else f"on GPU {layout.device}"
            raise ArgumentError(f"{name} is {place}, and the team is on GPU {device}")
        return layout

    def buffer(self, name: str, tensor: Tensor, device: int, stream: int) -> Buffer:
        layout = self.checked_layout(name, tensor, device, stream)
        if not _is_dense(layout.shape, layout.strides):
            raise ArgumentError(f"{name} is not contiguous")
        return layout.address, math.prod(layout.shape), type_code(name, layout.type_name)

    def first_buffer(self, name: str, tensor: Tensor, device: int, stream: int) -> Buffer:
        """The slow way of the two below, which refuses the tensor or learns its type."""
        buffer = Framework.buffer(self, name, tensor, device, stream)
        self.known_types[tensor.dtype] = buffer[2]
        return buffer


class _Torch(Framework):
    def current_stream(self, device: int) -> int:
        # The public function makes an object, which takes longer than the rest of a call.
        stream: int = sys.modules["torch"]._C._cuda_getCurrentRawStream(device)
        return stream

    def layout(self, tensor: Tensor, stream: int) -> Layout:
        device = tensor.get_device() if tensor.is_cuda else None
        name = type_name(tensor.dtype)
        return Layout(tensor.data_ptr(), tensor.shape, tensor.stride(), name, device)

    def buffer(self, name: str, tensor: Tensor, device: int, stream: int) -> Buffer:
        code = self.known_types.get(tensor.dtype)
        if code is None or tensor.get_device() != device or not tensor.is_contiguous():
            return self.first_buffer(name, tensor, device, stream)
        return tensor.data_ptr(), tensor.numel(), code


class _CuPy(Framework):
    def current_stream(self, device: int) -> int:
        stream: int = sys.modules["cupy"].cuda.get_current_stream(device).ptr
        return stream

    def layout(self, tensor: Tensor, stream: int) -> Layout:
        strides = [stride // tensor.itemsize for stride in tensor.strides]
        return Layout(tensor.data.ptr, tensor.shape, strides, str(tensor.dtype), tensor.device.id)

    def buffer(self, name: str, tensor: Tensor, device: int, stream: int) -> Buffer:
        code, data = self.known_types.get(tensor.dtype), tensor.data
        if code is None or data.device_id != device or not tensor.flags.c_contiguous:
            return self.first_buffer(name, tensor, device, stream)
        return data.ptr, tensor.size, code


_OWN_WAYS: dict[tuple[str, str], Callable[[], Framework]] = {
    ("torch", "Tensor"): _Torch,
    ("cupy", "ndarray"): _CuPy,
}
frameworks: dict[type, Framework] = {}


def find_framework(name: str, tensor: Tensor) -> Framework:
    kind = type(tensor)
    if kind in frameworks:
        return frameworks[kind]
    if not hasattr(tensor, "__dlpack__"):
        raise ArgumentError(f"{name} is a {kind.__name__}, which has no __dlpack__")
    make: Callable[[], Framework] = Framework
    for (module, class_name), way in _OWN_WAYS.items():
        if module in sys.modules and isinstance(tensor, getattr(sys.modules[module], class_name)):
            make = way
    return frameworks.setdefault(kind, make())


def stream_handle(stream: Stream) -> int:
    for attribute in "cuda_stream", "ptr":
        stream = getattr(stream, attribute, stream)
    if not isinstance(stream, int):
        raise ArgumentError(f"stream is a {type(stream).__name__}, and no stream or handle")
    return stream


class Matrix(NamedTuple):
    address: int
    rows: int
    columns: int
    is_transposed: bool
    type: int


def find_matrix(name: str, tensor: Tensor, device: int, stream: int) -> Matrix:
    """All dimensions but the last count as rows. A matrix may be the .T of a contiguous one."""
    layout = find_framework(name, tensor).checked_layout(name, tensor, device, stream)
    shape, strides = layout.shape, layout.strides
    if len(shape) < 2:
        raise ArgumentError(f"{name} has the shape {tuple(shape)}, and is no matrix")
    is_transposed = not _is_dense(shape, strides)
    if is_transposed and (len(shape) > 2 or not _is_dense(shape[::-1], strides[::-1])):
        raise ArgumentError(f"{name} is not contiguous, and nor is its transpose")
    code = type_code(name, layout.type_name)
    return Matrix(layout.address, math.prod(shape[:-1]), shape[-1], is_transposed, code)


class Allocation:
    """Symmetric memory. The tensors that are made of it keep this object alive."""

    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
        }

    def as_tensor(self, shape: Sequence[int], dtype: Any, device: int) -> Tensor:
        if type(dtype).__module__ == "torch":
            data = sys.modules["torch"].as_tensor(self, device=f"cuda:{device}")
        else:
            data = sys.modules["cupy"].asarray(self)
        return data.view(dtype).reshape(shape)
