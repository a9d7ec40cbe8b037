"""Only type-checked, against the installed package. An `ignore` that is not needed is an error."""

import gpuscope
import pyarrow


@gpuscope.range("double")
def double(number: int) -> int:
    with gpuscope.recording(), gpuscope.range("inner"):
        return 2 * number


double("one")  # type: ignore[arg-type]
gpuscope.range(1)  # type: ignore[arg-type]
table: pyarrow.Table = gpuscope.load("run.gscope", range="step").ranges
number: int = gpuscope.load("run.gscope").commands  # type: ignore[assignment]
