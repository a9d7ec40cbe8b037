"""Name the parts of a GPU program, and read its profile.

    with gpuscope.recording(), gpuscope.range("step"):
        ...

    gpuscope.load("run.gscope").commands
"""

import typing as _typing

from ._command import Error
from ._profile import Profile, ProfileWarning, load
from ._ranges import range as range
from ._ranges import recording

# `range` is left out, so that `from gpuscope import *` does not hide the builtin.
__all__ = ["Error", "Profile", "ProfileWarning", "load", "recording"]

# A type checker that saw the function would accept any name.
if _typing.TYPE_CHECKING:
    __version__: str
else:

    def __getattr__(name: str) -> str:
        """Reading the version would more than double the time of the import."""
        if name == "__version__":
            import importlib.metadata

            try:
                return importlib.metadata.version("gpuscope")
            except importlib.metadata.PackageNotFoundError:
                pass
        raise AttributeError(f"module 'gpuscope' has no attribute {name!r}")
