"""Launches kernels from any interpreter. Each runtime starts at the first launch."""

import functools
import os
from ctypes import CDLL, byref, c_char_p, c_size_t, c_uint64, c_void_p


@functools.cache
def start_opencl():
    library = CDLL("libOpenCL.so.1")

    def create(name, *arguments):
        function = getattr(library, f"clCreate{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments, None))

    platform, device = c_void_p(), c_void_p()
    assert library.clGetPlatformIDs(1, byref(platform), None) == 0
    assert library.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None) == 0
    context = create("Context", None, 1, byref(device), None, None)
    program = create("ProgramWithSource", context, 1, byref(c_char_p(b"kernel void tick() {}")), None)
    assert library.clBuildProgram(program, 0, None, None, None, None) == 0
    return library, create("CommandQueue", context, device, c_uint64(0)), create("Kernel", program, b"tick")


def opencl(count=1):
    library, queue, kernel = start_opencl()
    for _ in range(count):
        assert library.clEnqueueNDRangeKernel(queue, kernel, 1, None, byref(c_size_t(1)), None, 0, None, None) == 0
    assert library.clFinish(queue) == 0


@functools.cache
def start_cuda():
    """The stand-in of tests/programs/odd_cuda.c, whose injection its program starts."""
    driver = CDLL(os.environ["GPUSCOPE_CUPTI"])
    assert CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection() == 1
    return driver


def cuda(count=1):
    driver = start_cuda()
    for _ in range(count):
        assert driver.cuLaunchKernel(b"tick", 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
    assert driver.cuStreamSynchronize(None) == 0


@functools.cache
def start_hip():
    """The real runtime, on the simulated GPU of tests/rigs/fakekfd.c."""
    library = CDLL("libamdhip64.so.6")
    memory = c_void_p()
    assert library.hipMalloc(byref(memory), c_size_t(4096)) == 0
    return library, memory


def hip(count=1):
    library, memory = start_hip()
    for _ in range(count):
        assert library.hipMemsetAsync(memory, 0, c_size_t(4096), None) == 0
    assert library.hipDeviceSynchronize() == 0
