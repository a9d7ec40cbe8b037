"""planted.py CASE: a small training loop with one planted fault, or with none.

The profiles in fixtures/planted are its runs on an H100, by case.
"""

import sys
import time

import torch
from torch.cuda import nvtx

case = sys.argv[1]
torch.manual_seed(0)
width, batch = (64, 16) if case == "tiny" else (4096, 4096)
host = torch.randn(batch, width, dtype=torch.bfloat16)
layers = [layer for _ in range(6) for layer in (torch.nn.Linear(width, width), torch.nn.GELU())]
model = torch.nn.Sequential(*layers).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
x = host.pin_memory().cuda()
big = torch.empty(1 << 28, dtype=torch.uint8).pin_memory() if case == "copies" else None
small = torch.zeros(8, device="cuda")

for number in range(60):
    with nvtx.range("step"):
        with nvtx.range("data"):
            if case == "loader":
                time.sleep(0.02)
            if case == "stall" and number == 25:
                time.sleep(0.4)
            if big is not None:
                big.cuda(non_blocking=True)
        with nvtx.range("forward"):
            loss = model(x).float().square().mean()
            if case == "eval" and number % 20 == 19:
                for _ in range(15):
                    model(x).softmax(1)
        with nvtx.range("backward"):
            loss.backward()
        with nvtx.range("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
        if case == "sync":
            with nvtx.range("log"):
                for parameter in model.parameters():
                    for _ in range(6):
                        parameter.norm().item()
        if case == "once":
            loss.item()
torch.cuda.synchronize()
