"""The part of wavelift's C library that a renderer needs, through ctypes. See include/wavelift.h."""

from __future__ import annotations

import ctypes
import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from driver import Failure
from measure import Conversion

TARGETS = ["gfx1013", "gfx1030"]
STAGES = ["compute", "vertex", "pixel"]
FLOAT_MODES = ["host", "exact"]
COLOR_FLOAT, COLOR_UINT = 1, 2
ERROR_HOST_LACKS = 4
BUFFER_ALIGNMENT = 4  # RADV's minStorageBufferOffsetAlignment.
MOST_IN_ARRAYS = 16384  # As for the command line.

Sized = TypeVar("Sized", bound=Structure)


class HostLacks(Failure):
    """The profile lacks something that the shader needs."""


class Region(NamedTuple):
    address: int
    data: bytes
    writable: bool

    @property
    def end(self) -> int:
        return self.address + len(self.data)


def dwords(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names.split()]


class Error(Structure):
    _fields_ = [*dwords("status pc"), ("message", c_char_p)]


class Words(Structure):
    _fields_ = [("data", POINTER(c_uint32)), ("count", c_size_t)]


class Source(Structure):
    _fields_ = [
        *dwords("size target stage wave_size"),
        ("code", c_char_p),
        ("code_bytes", c_size_t),
        ("entry", c_size_t),
        ("registers", POINTER(c_uint32)),
        ("register_count", c_size_t),
    ]


class Launch(Structure):
    _fields_ = [
        *dwords("size user_data_count"),
        ("user_data", POINTER(c_uint32)),
        ("code_address", c_uint64),
        ("timeout_microseconds", c_uint64),
        ("cancel", c_void_p),
    ]


class SpirvOptions(Structure):
    _fields_ = [
        *dwords("size float_mode"),
        ("profile", c_void_p),
        *dwords("descriptor_set first_binding push_constant_offset push_constant_bytes loop_bound dual_source"),
        ("color_types", c_uint32 * 8),
        *dwords("report_heap_misses vertex_attributes with_source"),
        ("pixel_module", c_void_p),
        *dwords("copies_parameters uniform_buffers texel_buffers lds_buffer report_faults"),
        *dwords("page_bits address_bits leaf_bits marks_page_misses marks_page_writes"),
    ]


class Reflection(Structure):
    _fields_ = [
        *dwords("size stage"),
        ("spirv", Words),
        ("narrowed", c_bool),
        ("obstacle_pc", c_uint32),
        ("workgroup_size", c_uint32 * 3),
        *dwords("subgroup_size shared_bytes push_constant_words overflow_words"),
        *dwords("binding_count feature_count input_count output_count attribute_count"),
    ]


class Binding(Structure):
    _fields_ = [
        *dwords("size binding resource descriptor"),
        ("written", c_bool),
        ("heap", c_uint32),
        ("view", c_uint32 * 6),
        ("sampler_usage", c_uint32),
    ]


class DeviceRegion(Structure):
    _fields_ = [("guest_address", c_uint64), ("device_address", c_uint64), ("bytes", c_uint32), ("writable", c_bool)]


class HeapEntry(Structure):
    _fields_ = [("heap", c_uint32), ("words", c_uint32 * 8), ("index", c_uint32)]


def sized(kind: type[Sized], **fields: Any) -> Sized:
    return kind(size=ctypes.sizeof(kind), **fields)


def array(items: Sequence[Any], kind: Any = c_uint32) -> Any:
    return (kind * len(items))(*items)


class Library(ExitStack):
    """Frees what was made through it when its `with` block ends."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.functions = ctypes.CDLL(str(path))
        self.functions.wavelift_last_error.restype = Error

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.functions[f"wavelift_{name}"](*arguments):
            kind = HostLacks if status == ERROR_HOST_LACKS else Failure
            raise kind(f"wavelift_{name}: {self.functions.wavelift_last_error().message.decode()}")

    def make(self, kind: str, name: str, *arguments: Any) -> c_void_p:
        made = c_void_p()
        self.call(name, *arguments, byref(made))
        self.callback(self.functions[f"wavelift_{kind}_free"], made)
        return made

    def copy(self, name: str, unit: int, *arguments: Any) -> bytes:
        """The result of a function whose last arguments are a buffer, its capacity and the length, in `unit` bytes."""
        length = c_size_t()
        self.call(name, *arguments, None, c_size_t(0), byref(length))
        buffer = ctypes.create_string_buffer(length.value * unit)
        self.call(name, *arguments, buffer, length, byref(length))
        return buffer.raw

    def profile(self, name: str, settings: Iterable[str]) -> c_void_p:
        """Each setting is FIELD=VALUE."""
        profile = self.make("profile", "profile_named", name.encode())
        for setting in settings:
            self.call("profile_set", profile, *setting.encode().split(b"=", 1))
        return profile

    def memory(self, regions: Iterable[Region]) -> c_void_p:
        """Nothing is copied, so the regions must outlive its use."""
        memory = self.make("memory", "memory_new")
        for r in regions:
            self.call("memory_map", memory, c_uint64(r.address), r.data, c_size_t(len(r.data)), c_bool(r.writable))
        return memory

    def region_table(self, regions: Iterable[Region]) -> bytes:
        """For a device that has each region at its guest address."""
        entries = [DeviceRegion(r.address, r.address, len(r.data), r.writable) for r in regions]
        return self.copy("region_table", 4, array(entries, DeviceRegion), c_size_t(len(entries)))

    def heap_table(self, heaps: Mapping[int, Sequence[Sequence[int]]]) -> bytes:
        """`heaps` has the guest's descriptors in each heap, in order."""
        entries = [
            HeapEntry(heap, tuple(words), index)
            for heap, descriptors in heaps.items()
            for index, words in enumerate(descriptors)
        ]
        return self.copy("heap_table", 4, array(entries, HeapEntry), c_size_t(len(entries)))


class Module:
    """One shader, resolved for one launch and emitted."""

    def __init__(
        self, library: Library, source: Source, launch: Launch, memory: c_void_p, options: SpirvOptions
    ) -> None:
        self.library = library
        shader = library.make("shader", "shader_analyse", byref(source))
        self.resolved = library.make("resolved", "resolved_new")
        library.call("resolved_allow_arrays", self.resolved, c_void_p(options.profile), MOST_IN_ARRAYS)
        library.call("resolved_allow_pointers", self.resolved, c_bool(options.page_bits))
        library.call(
            "shader_resolve",
            shader,
            byref(launch),
            BUFFER_ALIGNMENT,
            library.functions.wavelift_memory_read,
            memory,
            self.resolved,
        )
        self.handle = library.make("module", "shader_emit", shader, self.resolved, byref(options))

        sizes = sized(Reflection)
        library.call("module_reflection", self.handle, byref(sizes))
        self.conversion = Conversion(
            ctypes.string_at(sizes.spirv.data, 4 * sizes.spirv.count),
            json.loads(library.copy("module_json", 1, self.handle).rstrip(b"\0")),
        )

        words = array([0] * (sizes.push_constant_words + sizes.overflow_words))
        library.call("module_runtime_words", self.handle, byref(launch), self.resolved, words, c_size_t(len(words)))
        split = 4 * sizes.push_constant_words
        self.push_constants, self.overflow = bytes(words)[:split], bytes(words)[split:]

    def buffer_range(self, descriptor: int) -> tuple[int, int]:
        return self.range_from("resolved_buffer", descriptor)

    def array_range(self, number: int, index: int) -> tuple[int, int]:
        return self.range_from("resolved_array_buffer", number, index)

    def range_from(self, function: str, *numbers: int) -> tuple[int, int]:
        """The address and size that one of the library's functions gives."""
        out = ctypes.create_string_buffer(16)
        self.library.call(function, self.resolved, *numbers, out)
        address, size = struct.unpack("<QQ", out.raw)
        return address, size

    def descriptor_words(self, descriptor: int) -> list[int]:
        words = Words()
        self.library.call("resolved_descriptor", self.resolved, descriptor, byref(words))
        return list(words.data[: words.count])

    def array_elements(self, number: int, length: int) -> list[list[int]]:
        """The guest's descriptors in an array of images or samplers."""
        elements = [array([0] * 8) for _ in range(length)]
        for index, words in enumerate(elements):
            self.library.call("resolved_array_element", self.resolved, number, index, words)
        return [list(words) for words in elements]

    def heap_number(self, binding_index: int) -> int:
        binding = sized(Binding)
        self.library.call("module_binding", self.handle, binding_index, byref(binding))
        return int(binding.heap)
