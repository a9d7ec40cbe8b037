"""operators.py DEVICE CASE: PyTorch programs for --ops. Each prints what must not change under it.

DEVICE is `gpu`. Or it is `opencl` or the path of the stand-in for CUDA, and then PyTorch runs on the host, and each
of its matrix products launches a kernel through the library in $BLAS. A comment names each line that a test looks for.
"""

# mypy: ignore-errors
import contextlib
import ctypes
import os
import sys
import threading
import time
import traceback

api, case = sys.argv[1:3]
device = "cuda" if api == "gpu" else "cpu"

# As a library's would, these frames have no line of the user's.
ON_OPENCL = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, "kernel void gemm() {}").build().gemm
launch = ctypes.CFUNCTYPE(None)(lambda: kernel(queue, (1,), None))
"""

if api != "gpu":
    blas = ctypes.CDLL(os.environ["BLAS"], ctypes.RTLD_GLOBAL)
    on_product = ctypes.c_void_p.in_dll(blas, "on_product")
if api == "opencl":
    library = {"ctypes": ctypes}
    exec(compile(ON_OPENCL, "<library>", "exec"), library)
    on_product.value = ctypes.cast(library["launch"], ctypes.c_void_p).value

import torch  # noqa: E402
from torch import nn  # noqa: E402

if api == "gpu":
    wait, profiler = torch.cuda.synchronize, torch.cuda.profiler.profile
elif api == "opencl":
    wait = library["queue"].finish
else:
    cuda = ctypes.CDLL(api, ctypes.RTLD_GLOBAL)
    if "CUDA_INJECTION64_PATH" in os.environ:
        ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
    on_product.value = ctypes.cast(blas.launch_on_cuda, ctypes.c_void_p).value

    def wait():
        cuda.cuStreamSynchronize(None)

    @contextlib.contextmanager
    def profiler():
        cuda.cuProfilerStart()
        yield
        cuda.cuProfilerStop()


torch.manual_seed(0)
torch.set_num_threads(1)
torch.backends.mkldnn.enabled = False


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(16, 32)
        self.down = nn.Linear(32, 16)

    def forward(self, x):
        hidden = self.up(x)  # up
        return self.down(hidden.relu())  # down


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)  # head


model = Net().to(device)
data = torch.randn(8, 16, device=device, requires_grad=True)
optimiser = torch.optim.SGD(model.parameters(), lr=0.01)


def steps(count, forward=model):
    for _ in range(count):
        with torch.profiler.record_function("step"):
            optimiser.zero_grad()
            loss = forward(data).square().mean()  # forward
            loss.backward()
            optimiser.step()
            wait()
    return loss.item()


def train():
    print(steps(10))


def paused():
    steps(3)
    with profiler():
        print(steps(10))
    steps(3)


def resumed():
    with contextlib.ExitStack() as recording:
        hook = model.blocks[0].up.register_forward_hook(lambda *_: recording.enter_context(profiler()))
        model(data)
        hook.remove()
        model(data)
        wait()


def long():
    for _ in range(300):
        steps(1)
        time.sleep(0.01)


def compiled():
    backend = "inductor" if api == "gpu" else "aot_eager"
    print(steps(10, torch.compile(model, backend=backend, fullgraph=True)))
    counters = torch._dynamo.utils.counters
    print(counters["stats"]["unique_graphs"], dict(counters["frames"]), dict(counters["graph_break"]))


def checkpointed():
    import torch.utils.checkpoint

    print(steps(10, lambda x: torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)))


def reentrant():
    import torch.utils.checkpoint

    class Trainer(nn.Module):
        def forward(self, x):
            torch.utils.checkpoint.checkpoint(model, x, use_reentrant=True).sum().backward()

    Trainer()(data)
    wait()


def owned():
    """A model that is entered by a method, and then altered."""

    class Coder(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = nn.Sequential(nn.Linear(16, 16))
            self.decoder = nn.Sequential(nn.Linear(16, 16))

        def generate(self, x):
            return self.decoder(self.encoder(x))

    coder = Coder().to(device)
    coder.generate(data)
    replaced, coder.decoder = coder.decoder, Block().to(device)
    coder.generate(data)
    wait()
    return replaced


def forking():
    class Forking(nn.Module):
        def forward(self, x):
            self.child = os.fork()
            if self.child:
                os.waitpid(self.child, 0)

    model.blocks.append(Forking())
    model.blocks[-1](data)
    if not model.blocks[-1].child:
        os._exit(0)
    model.head(data)
    wait()


def products():
    image = torch.randn(2, 3, 16, 16, device=device, requires_grad=True)
    query = torch.randn(2, 4, 64, 32, device=device, requires_grad=True)
    convolution = nn.Conv2d(3, 8, 3, stride=2, padding=1, bias=False).to(device)
    for _ in range(5):
        convolution(image).sum().backward()
        nn.functional.scaled_dot_product_attention(query, query, query, is_causal=True).sum().backward()
    wait()


def profiled():
    steps(10)
    with torch.profiler.profile(record_shapes=True, with_stack=True) as profile:
        print(steps(10))
    rows = profile.key_averages(group_by_input_shape=True)
    print(sorted((row.key, row.count, row.input_shapes) for row in rows if row.key.startswith("aten::")))
    print(sum(row.count for row in rows if row.device_type.name == "CUDA"))


def loader():
    rows = torch.randn(20, 16)
    for batch in torch.utils.data.DataLoader(rows, batch_size=2, num_workers=2, multiprocessing_context="fork"):
        print(model(batch.to(device)).sum().item())


def threads():
    def infer():
        for _ in range(50):
            model(data)

    workers = [threading.Thread(target=infer) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    wait()


def failure():
    try:
        model(data[:, :3])
    except RuntimeError:
        print([(frame.name, frame.lineno) for frame in traceback.extract_tb(sys.exc_info()[2])])
    data @ data.t()
    wait()


@contextlib.contextmanager
def capture():
    """Gives a list, into which it puts what replays the graph."""
    replay = []
    if api == "gpu":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            yield replay
        replay.append(graph.replay)
        return
    stream, graph = ctypes.c_size_t.in_dll(blas, "stream"), ctypes.c_void_p()
    stream.value = 3
    cuda.cuStreamBeginCapture_v2(stream)
    yield replay
    cuda.cuStreamEndCapture(stream)
    stream.value = 0
    cuda.odd_captured.restype = ctypes.c_void_p
    cuda.cuGraphInstantiateWithFlags(ctypes.byref(graph), ctypes.c_void_p(cuda.odd_captured()), None)
    replay.append(lambda: cuda.cuGraphLaunch(graph, None))


def graph():
    with torch.cuda.stream(torch.cuda.Stream()) if api == "gpu" else contextlib.nullcontext():
        inputs = data.detach().requires_grad_()
        model(inputs).sum().backward()
    wait()
    with capture() as replay:
        model(inputs).sum().backward()
    with profiler():
        for _ in range(10):
            replay[0]()  # replay
            wait()


globals()[case]()
