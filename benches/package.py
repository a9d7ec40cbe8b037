"""What the Python package costs. Run it with the interpreter that has the package.

    package.py range             beside the `nvtx` package, with no recorder and with one
    package.py load FILE...      beside the exports that it runs
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import gpuscope

COMMAND = str(Path(sys.executable).with_name("gpuscope"))
SETUP = """
import gpuscope, nvtx

def plain(): pass
def endless():
    while True: yield
ours, peers = gpuscope.range("step")(plain), nvtx.annotate("step")(plain)
steps, our_steps = endless(), gpuscope.range("step")(endless)()
"""
# Each statement, and the one whose time is taken from it.
CASES = {
    "with gpuscope.range": ('with gpuscope.range("step"): pass', "pass"),
    "with nvtx.annotate": ('with nvtx.annotate("step"): pass', "pass"),
    "@gpuscope.range": ("ours()", "plain()"),
    "@nvtx.annotate": ("peers()", "plain()"),
    "@gpuscope.range, for each yield": ("next(our_steps)", "next(steps)"),
    "with gpuscope.recording": ("with gpuscope.recording(): pass", "pass"),
}


def best_ns(statement: str) -> float:
    count = 200
    return min(timeit.repeat(statement, SETUP, number=count, repeat=200)) / count * 1e9


def time_cases(names: list[str]) -> None:
    for name in names:
        statement, bare = CASES[name]
        print(f"  {name:32}{best_ns(statement) - best_ns(bare):8.0f} ns", flush=True)


def time_ranges() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record = [COMMAND, "record", "-q", "-o", f"{folder}/run.gscope"]
        for title, recorder, names in [
            ("no recorder", [], list(CASES)),
            ("recording", [*record, "--"], list(CASES)),
            ("--paused", [*record, "--paused", "--"], ["with gpuscope.range", "with gpuscope.recording"]),
        ]:
            print(title, flush=True)
            subprocess.run([*recorder, sys.executable, __file__, "cases", *names], check=True, stderr=subprocess.DEVNULL)


def time_load(file: str) -> None:
    export = [COMMAND, "export", file, "--format=parquet", "-o", os.devnull]
    exports, loads, tables = [], [], []
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run(export, check=True, stderr=subprocess.DEVNULL)
        exported = time.perf_counter()
        profile = gpuscope.load(file)
        loaded = time.perf_counter()
        rows, size = profile.commands.num_rows, profile.commands.nbytes
        tables.append(time.perf_counter() - loaded)
        loads.append(loaded - exported)
        exports.append(exported - began)
        del profile
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{rows:,} commands: the Parquet export alone {min(exports):.3f} s, load {min(loads):.3f} s,"
        f" .commands {min(tables):.3f} s and {size / 1e6:.1f} MB, peak {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", gpuscope.ProfileWarning)
    match sys.argv[1:]:
        case ["range"]:
            time_ranges()
        case ["cases", *names]:
            time_cases(names)
        case ["load", *files]:
            for file in files:
                time_load(file)
        case _:
            sys.exit(__doc__)
