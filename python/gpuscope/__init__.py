"""Name the parts of a GPU program, and read its profile.

    with gpuscope.recording(), gpuscope.range("step"):
        ...

    gpuscope.load("run.gscope").commands
"""

from ._command import Error
from ._profile import Profile, ProfileWarning, load
from ._ranges import range as range
from ._ranges import recording

# `range` is left out, so that `from gpuscope import *` does not hide the builtin.
__all__ = ["Error", "Profile", "ProfileWarning", "load", "recording"]
