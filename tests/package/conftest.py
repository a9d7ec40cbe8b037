"""The installed package, as users have it. `.ci/suites/wheel.sh` runs these tests."""

import os
import subprocess
import sys
import textwrap
import warnings
from collections import Counter
from pathlib import Path

import gpuscope
import pytest

HERE = Path(__file__).parent
COMMAND = Path(sys.executable).with_name("gpuscope")


class Run:
    def __init__(self, folder, stdout):
        self.stdout = stdout
        self.path = folder / "run.gscope"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gpuscope.ProfileWarning)
            self.profile = gpuscope.load(self.path)
        self.remarks = "\n".join(self.profile.remarks)
        #: How many kernels were launched in each path of ranges.
        self.launches = Counter(row["range_path"] for row in self.profile.commands.to_pylist() if row["kind"] == "kernel")
        self.ranges = sorted(self.profile.ranges.to_pylist(), key=lambda row: (row["pid"], row["id"]))


def succeed(command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def fixtures():
    return HERE.parents[1] / "fixtures"


@pytest.fixture
def command():
    return lambda *arguments: succeed([COMMAND, *arguments])


@pytest.fixture
def record(tmp_path):
    """Records a script that has `gpuscope`, and a `launch(count)` for one API.

    With `alone`, it also runs with no recorder, and must print the same.
    """

    def run(source, *options, api="opencl", python=sys.executable, alone=False):
        script = tmp_path / "script.py"
        script.write_text(f"import gpuscope\nfrom launchers import {api} as launch\n" + textwrap.dedent(source))
        # Another interpreter gets the module, and none of the libraries that are installed beside it.
        (tmp_path / "gpuscope").symlink_to(Path(gpuscope.__file__).parent)
        environment = {**os.environ, "PYTHONPATH": str(HERE)}
        program = [python, "-W", "error", script]
        recorder = [COMMAND, "record", "-q", "-o", "run.gscope", *options, "--"]
        stdout = succeed(recorder + program, cwd=tmp_path, env=environment)
        if alone:
            assert succeed(program, cwd=tmp_path, env=environment) == stdout
        return Run(tmp_path, stdout)

    return run
