"""`python -m gpuscope` is the command, for an environment whose programs are not on PATH."""

import os
import signal
import sys

from . import _command

if __name__ == "__main__":
    # Python ignores these, and the recorded program would inherit that.
    for name in ("SIGPIPE", "SIGXFSZ"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        # It keeps this process's id, which `gpuscope control` takes.
        os.execv(_command.find(), ["gpuscope", *sys.argv[1:]])
    except (_command.Error, OSError) as error:
        sys.exit(f"gpuscope: {error}")
