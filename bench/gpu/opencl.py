"""roikit as a contestant on the first OpenCL GPU, on buffers, timed by the call's own events."""

import ctypes
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from bench import c_api
from bench.job import Entry
from bench.ours import Operands
from bench.timing import SelfTimed, UnavailableError, WrongResultError
from bench.workloads import Array, normal

# From CL/cl.h and roikit.h.
GPU, PROFILING, READ_WRITE, COMMAND_START, COMMAND_END = 4, 2, 1, 0x1282, 0x1283
ROIKIT_OPENCL = 2

FLUSHED_BYTES = 256 << 20
FLUSHES = 4  # they also let Python queue the whole call before the card reaches it
FLUSH = b"kernel void flush(global float4 *x) { if (x[get_global_id(0)].x > 99) x[0] = 0; }"


class Device:
    def __init__(self) -> None:
        try:
            self._api = ctypes.CDLL("libOpenCL.so.1")
        except OSError as error:
            raise UnavailableError(str(error)) from None
        platforms, count, device = (c_void_p * 16)(), c_uint32(), c_void_p()
        self._api.clGetPlatformIDs(len(platforms), platforms, byref(count))
        if all(
            self._api.clGetDeviceIDs(c_void_p(platform), c_uint64(GPU), 1, byref(device), None)
            for platform in platforms[: count.value]
        ):
            raise UnavailableError("OpenCL has no GPU")
        self._context = self._make("Context", None, 1, byref(device), None, None)
        self.queue = self._make("CommandQueue", self._context, device, c_uint64(PROFILING))
        program = self._make("ProgramWithSource", self._context, 1, byref(c_char_p(FLUSH)), None)
        self.call("BuildProgram", program, 0, None, None, None, None)
        self._flush = self._make("Kernel", program, b"flush")
        ballast = self.allocate(FLUSHED_BYTES)
        self.copy("Write", ballast, normal((FLUSHED_BYTES // 4,)))
        self.call("SetKernelArg", self._flush, 0, c_size_t(ctypes.sizeof(ballast)), byref(ballast))

    def call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._api, f"cl{name}")(*arguments):
            raise WrongResultError(f"cl{name} gave error {error}")

    def _make(self, kind: str, *arguments: object) -> c_void_p:
        create, error = getattr(self._api, f"clCreate{kind}"), c_int32()
        create.restype = c_void_p
        made = c_void_p(create(*arguments, byref(error)))
        if error.value:
            raise WrongResultError(f"clCreate{kind} gave error {error.value}")
        return made

    def allocate(self, size: int) -> c_void_p:
        return self._make("Buffer", self._context, c_uint64(READ_WRITE), c_size_t(size or 1), None)

    def copy(self, way: str, buffer: c_void_p, array: Array) -> None:
        if array.size:
            span = (c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data))
            self.call(f"Enqueue{way}Buffer", self.queue, buffer, 1, *span, 0, None, None)

    def flush_cache(self) -> None:
        launch = (1, None, byref(c_size_t(FLUSHED_BYTES // 16)), None, 0, None, None)
        for _ in range(FLUSHES):
            self.call("EnqueueNDRangeKernel", self.queue, self._flush, *launch)

    def seconds_between(self, events: Any) -> float:
        self.call("Finish", self.queue)
        times = (c_uint64(), c_uint64())
        for event, moment, time in zip(events, (COMMAND_START, COMMAND_END), times, strict=True):
            self.call(
                "GetEventProfilingInfo", c_void_p(event), moment, c_size_t(8), byref(time), None
            )
            self.call("ReleaseEvent", c_void_p(event))
        return (times[1].value - times[0].value) * 1e-9


@cache
def device() -> Device:
    return Device()


class Buffers:
    """A buffer for each array, for as long as this lives."""

    def __init__(self) -> None:
        self._buffers: dict[int, c_void_p] = {}

    def place(self, array: Array) -> int:
        if id(array) not in self._buffers:
            self._buffers[id(array)] = device().allocate(array.nbytes)
        device().copy("Write", self._buffers[id(array)], array)
        return self._buffers[id(array)].value or 0

    def fetch(self, array: Array) -> None:
        device().copy("Read", self._buffers[id(array)], array)

    def __del__(self) -> None:
        for buffer in self._buffers.values():
            device().call("ReleaseMemObject", buffer)


def ours(operands: Operands) -> Entry:
    buffers, events = Buffers(), (c_void_p * 2)()
    entry = c_api.entry(
        operands,
        place=buffers.place,
        fetch=buffers.fetch,
        backend=ROIKIT_OPENCL,
        stream=device().queue.value or 0,
        events=ctypes.addressof(events),
    )

    def seconds(_keep: Buffers = buffers) -> float:
        assert callable(entry.run)
        device().flush_cache()
        entry.run()
        return device().seconds_between(events)

    return Entry(SelfTimed(seconds), entry.result)
