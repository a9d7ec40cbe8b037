"""Runs SQL over a trace in Perfetto's trace processor. Started by ../perfetto-sql.

usage: query.py ENGINE_FOLDER TRACE SQL...
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from perfetto.trace_processor.platform import PlatformDelegate
from perfetto.trace_processor.protos import ProtoFactory

PROTOS = ProtoFactory(PlatformDelegate())
CHUNK_BYTES = 1 << 24
# The types of cell in a batch of rows. Any other is NULL.
INTEGER, FLOAT, STRING, BLOB = 2, 3, 4, 5


def requests(trace: bytes, queries: list[str]) -> bytes:
    """The messages that load the trace, then run each query."""
    rpc = PROTOS.TraceProcessorRpc
    stream = PROTOS.TraceProcessorRpcStream()

    def add(method: int) -> Any:
        return stream.msg.add(seq=len(stream.msg), request=method)

    for start in range(0, len(trace), CHUNK_BYTES):
        add(rpc.TPM_APPEND_TRACE_DATA).append_trace_data = trace[start : start + CHUNK_BYTES]
    add(rpc.TPM_FINALIZE_TRACE_DATA)
    for query in queries:
        add(rpc.TPM_QUERY_STREAMING).query_args.sql_query = query
    return bytes(stream.SerializeToString())


def cells(batch: Any) -> list[object]:
    """A batch's cells, row after row. It stores the values of each type apart."""
    strings = batch.string_cells
    if isinstance(strings, bytes):
        strings = strings.decode()
    values = {
        INTEGER: iter(batch.varint_cells),
        FLOAT: iter(batch.float64_cells),
        STRING: iter(strings.split("\0")),
        BLOB: iter(batch.blob_cells),
    }
    return [next(values[kind]) if kind in values else None for kind in batch.cells]


def print_replies(replies: bytes) -> None:
    width = 0
    for reply in PROTOS.TraceProcessorRpcStream.FromString(replies).msg:
        result = reply.query_result
        error = reply.fatal_error or reply.append_result.error or reply.finalize_data_result.error or result.error
        if error:
            sys.exit(f"error: {error}")
        # Only the first reply to a query names its columns.
        if result.column_names:
            width = len(result.column_names)
            print("#", *result.column_names)
        for batch in result.batch:
            values = cells(batch)
            for start in range(0, len(values), width):
                print(*values[start : start + width], sep="\t")


def main() -> None:
    engine_folder, trace, *queries = sys.argv[1:]
    engine = subprocess.run(
        ["node", Path(__file__).with_name("engine.js"), engine_folder],
        input=requests(Path(trace).read_bytes(), queries),
        stdout=subprocess.PIPE,
        check=True,
    )
    print_replies(engine.stdout)


main()
