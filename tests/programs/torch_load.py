"""PyTorch and JAX programs for the checks on an NVIDIA GPU.

torch_load.py train|compile|jax|loader|small-ops|large-step [--profiler]
torch_load.py gpt-step|gpt-table [--peer-kernels|--peer-stacks]

Each prints a line that must not change under a profiler, or its time. With --profiler it runs
under torch.profiler, and also prints the kernels that it counted. With --peer-* only the steps
run under it: with kernels alone, or with operators, stacks and shapes.
"""

import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any


def model_steps(steps: int, width: int, batch: int, compiled: bool = False) -> tuple[float, float]:
    import torch

    torch.manual_seed(0)
    layers = [torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.LayerNorm(width)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(width, width)).cuda()
    forward = torch.compile(model) if compiled else model
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    data = torch.randn(batch, width, device="cuda")
    for step in range(steps):
        if step == 2:
            torch.cuda.synchronize()
            began = time.perf_counter()
        with torch.cuda.nvtx.range("step"):
            optimiser.zero_grad()
            loss = (forward(data) - data).square().mean()
            loss.backward()
            optimiser.step()
    return loss.item(), (time.perf_counter() - began) / (steps - 2)


def train() -> None:
    print("result", model_steps(3, 256, 64)[0])


def compiled() -> None:
    print("result", model_steps(3, 256, 64, compiled=True)[0])


def large_step() -> None:
    print(f"e2e_ns={model_steps(100, 4096, 4096)[1] * 1e9:.0f}")


def peer() -> Any:
    from torch.profiler import ProfilerActivity, profile

    if "--peer-kernels" in sys.argv:
        return profile(activities=[ProfilerActivity.CUDA])
    if "--peer-stacks" in sys.argv:
        return profile(with_stack=True, record_shapes=True)
    return contextlib.nullcontext()


def warm_gpt() -> Callable[[int], float]:
    """Gives what takes some launch-bound training steps, and returns their mean nanoseconds."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config()).bfloat16()
        tokens = torch.randint(0, 50000, (2, 128))
    optimiser = torch.optim.AdamW(model.parameters())

    def mean_ns(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            optimiser.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimiser.step()
            torch.cuda.synchronize()
        return (time.perf_counter() - began) / steps * 1e9

    mean_ns(10)
    return mean_ns


def gpt_step() -> None:
    """A load of benches/turns."""
    import torch

    mean_ns = warm_gpt()
    if "--region" in sys.argv:  # Only so many steps, for a profiler that starts when it is told.
        steps = int(sys.argv[sys.argv.index("--region") + 1])
        began = time.perf_counter()
        torch.cuda.profiler.start()
        mean_ns(steps)
        print(f"e2e_ns={(time.perf_counter() - began) * 1e9:.0f}")
        return
    torch.cuda.profiler.stop()  # It counts only under --paused.
    with socket.socket(socket.AF_UNIX) as bench:
        bench.connect(os.environ["TURNS"])
        while bench.recv(1):
            with peer():
                step_ns = mean_ns(16)
            bench.sendall(f"{step_ns}\n".encode())


def gpt_table() -> None:
    """Twenty steps. Under the peer it prints the seconds to its table, and each operator's own GPU time."""
    import torch

    mean_ns = warm_gpt()
    with peer() as profiler, torch.cuda.profiler.profile():
        mean_ns(20)
        ended = time.perf_counter()
    if profiler:
        rows = profiler.key_averages()
        rows.table()
        table_s = time.perf_counter() - ended
        # It also lists the runtime's calls, which are no operators.
        operators = [row for row in rows if row.device_type.name == "CPU" and not row.key.startswith("cuda")]
        own_ns = {row.key: row.self_device_time_total * 1e3 for row in operators}
        print(json.dumps({"table_s": table_s, "own_ns": own_ns}))


def small_ops() -> None:
    import torch

    values = torch.zeros(16, device="cuda")
    for count in (2000, 100_000):
        began = time.perf_counter()
        for _ in range(count):
            values.add_(1)
        torch.cuda.synchronize()
    print(f"e2e_ns={(time.perf_counter() - began) / count * 1e9:.0f} last_op={time.time()}")


def loader() -> None:
    import torch

    total = torch.zeros(4, device="cuda")
    rows = torch.arange(256.0).reshape(64, 4)
    for batch in torch.utils.data.DataLoader(rows, num_workers=2, multiprocessing_context="fork"):
        total.add_(batch[0].cuda())
    print("result", total.tolist())


def jax_function() -> None:
    import jax

    square = jax.numpy.arange(4096.0).reshape(64, 64) / 4096
    print("result", jax.jit(lambda matrix: jax.numpy.tanh(matrix).sum())(square))


def main() -> None:
    programs = {
        "train": train,
        "compile": compiled,
        "jax": jax_function,
        "loader": loader,
        "small-ops": small_ops,
        "large-step": large_step,
        "gpt-step": gpt_step,
        "gpt-table": gpt_table,
    }
    profiler = None
    if "--profiler" in sys.argv:
        import torch

        profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    with profiler or contextlib.nullcontext():
        programs[sys.argv[1]]()
    if profiler:
        rows = profiler.key_averages()
        on_gpu = [row for row in rows if row.device_type.name == "CUDA"]
        kernels = [row for row in on_gpu if not row.key.startswith(("Memcpy", "Memset"))]
        print("kernels", sum(row.count for row in kernels))


main()
