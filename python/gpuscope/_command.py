"""Finds and runs the `gpuscope` command."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence


class Error(Exception):
    """The command failed. The text is its own: the file, the place and the cause."""

    __module__ = "gpuscope"


def _candidates() -> Iterator[str]:
    import importlib.metadata
    import shutil

    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # `pip install --target` puts it here, and does not correct the list of files.
    yield os.path.join(site, "bin", "gpuscope")
    # The command of this very install comes first: a notebook's PATH often lacks its environment.
    for distribution in importlib.metadata.distributions(name="gpuscope", path=[site]):
        for file in distribution.files or []:
            if file.name in ("gpuscope", "gpuscope.exe"):
                yield os.path.normpath(os.path.join(site, file))
    yield shutil.which("gpuscope") or ""


def find() -> str:
    for path in _candidates():
        if os.path.isfile(path):
            return path
    raise Error("the gpuscope command is neither installed with this module nor on PATH")


def run(command: Sequence[str]) -> bytes:
    """Returns what it wrote to standard output."""
    import subprocess

    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if finished.returncode == 0:
        return finished.stdout
    message = finished.stderr.decode(errors="replace").strip().removeprefix("gpuscope: ")
    message = message.removeprefix("error: ").removesuffix("For more information, try '--help'.").strip()
    raise Error(message or f"the gpuscope command ended with status {finished.returncode}")
