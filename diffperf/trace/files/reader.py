"""One kernel file, streamed in chunks of whole lines.

Warps repeat each other's lines, so only the distinct lines of a chunk are parsed.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from diffperf.support.array_types import Bool, Int32, Int64
from diffperf.support.errors import InputError
from diffperf.trace.assembly import Assembly
from diffperf.trace.clusters import Triple, numbers_of
from diffperf.trace.files import tracez
from diffperf.trace.files.faults import Fault, refuse
from diffperf.trace.files.grouped import GroupedWarps, Mark, parse_marker
from diffperf.trace.files.raw import RawWarps, unfinished_warps
from diffperf.trace.files.tokens import Fields, distinct, flags, matches, split_lines, strings
from diffperf.trace.header import Header, parse_header
from diffperf.trace.instructions import (
    ASYNCHRONOUS_TRACER_VERSION,
    Instructions,
    parse_instructions,
)
from diffperf.trace.kernel import Kernel
from diffperf.trace.kernel_list import RECORDED_SUFFIX
from diffperf.trace.op_table import OpTable
from diffperf.trace.ragged import starts_of
from diffperf.trace.recorded.file import read_launch
from diffperf.trace.recorded.text import blocks_text

CHUNK_BYTES = 4 << 20
MAX_LINE_BYTES = 4 << 20  # a bulk copy may list an address for each byte of shared memory
MAX_HEADER_LINES = 10_000
RAW_IDS = 4  # block x, y, z and warp
CLUSTER_IDS = 7  # that follow in version 6: the cluster's x, y, z, the block's in it, and its rank

_REMARK = "^(#|$)"
_REPLAY = r"^\S+\s+\S+\s+0\s+REPLAY_(START|END)\b"  # around a spin loop; they never issue
_NOT_CODE = "^(#|$|[^0-9]*=)"
# Headers do not declare every optional id, so they are counted on the first instruction.
_LEADING_NUMBERS = re.compile(r"((?:\d+\s+){0,16}?)[0-9a-f]+\s+[0-9a-f]{8}\s+\d+\s+[a-z]", re.I)


class Runs(NamedTuple):
    """A chunk's instructions. A run is those of one warp, in order."""

    parsed: Instructions  # the distinct lines
    rows: Int64[np.ndarray, " instructions"]  # into `parsed`, run after run
    keys: Int64[np.ndarray, " runs"]  # 32 * block + warp
    lengths: Int64[np.ndarray, " runs"]


def read_kernel(path: Path, chunk_bytes: int = CHUNK_BYTES) -> tuple[Kernel, Counter[str]]:
    """The kernel, and counts of what had to be approximated."""
    with open_kernel(path, chunk_bytes) as body:
        assembly = Assembly(body.header, body.table)
        for runs in body:
            assembly.add(*runs)
            del runs  # or it would stay in memory beside the next chunk
        if (cluster_blocks := math.prod(body.cluster)) > 1:
            assembly.renumber(body.cluster_order)
        kernel, notes = assembly.finish(body.listed_blocks, cluster_blocks)
        return kernel, notes + unfinished_warps(kernel) if body.is_raw else notes


@contextmanager
def open_kernel(path: Path, chunk_bytes: int = CHUNK_BYTES) -> Iterator["Body"]:
    """A `Fault` within the block becomes an `InputError` that names the file and the line."""
    if path.suffix == RECORDED_SUFFIX:
        main = read_launch(path).main
        yield Body(
            main.header, False, 0, 0, map(split_lines, blocks_text(main.header, main.recordings))
        )
        return
    try:
        with (tracez.open_tracez if path.suffix == tracez.SUFFIX else _open_text)(path) as file:
            header, is_raw, ids, first_row, text = _read_opening(file)
            yield Body(header, is_raw, ids, first_row, _chunks(file, text, chunk_bytes))
    except Fault as fault:
        where = path if fault.row is None else f"{path}, line {fault.row + 1}"
        message = str(fault)
        raise InputError(f"{where}: {message}{'' if message.endswith('?') else '.'}") from None


@contextmanager
def _open_text(path: Path) -> Iterator[IO[bytes]]:
    # Given a descriptor, xopen goes by the content. File names are not always truthful.
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as stored,
        xopen(stored, "rb", threads=0) as file,
    ):
        yield file


def _unpack(read: Callable[[int], bytes], size_bytes: int) -> bytes:
    try:
        return read(size_bytes)
    except MemoryError:
        raise
    except Exception as error:  # every decompressor has exception types of its own
        raise Fault(f"the file is truncated or damaged ({error}). Copy it again") from error


def _is_instruction(line: str) -> bool:
    return not re.match(_NOT_CODE, line)


def _read_opening(file: IO[bytes]) -> tuple[Header, bool, int, int, bytes]:
    """Read to the first instruction.

    Returns the header, whether the file is raw, the number of ids before each instruction, the
    row where the body starts, and the part of the body that was read.
    """
    head: list[str] = []
    body: list[bytes] = []
    line = ""
    for _ in range(MAX_HEADER_LINES):
        if not (data := _unpack(file.readline, MAX_LINE_BYTES)):
            break
        line = data.decode("utf-8-sig", errors="replace").strip()
        if not body and (not line or (line[0] in "-#" and line != "#BEGIN_TB")):
            head.append(line)
            continue
        body.append(data)
        if _is_instruction(line):
            break
    if not head and not body:
        raise Fault("the file is empty. Copy or trace it again")
    if len(head) == 1 and "\r" in head[0]:
        raise Fault("lines end with a carriage return alone. Save the file with LF or CRLF")
    header = parse_header(head)
    is_raw = len(body) == 1 and _is_instruction(line)
    match = _LEADING_NUMBERS.match(line)
    ids = max(len(match[1].split()) - header.has_source_lines, 0) if match else 0
    if is_raw and match and ids < RAW_IDS:
        raise Fault(
            "an instruction needs either #BEGIN_TB and a warp above it, or its block x, y, z and "
            "warp in front of it",
            len(head),
        )
    return header, is_raw, max(ids, RAW_IDS * is_raw), len(head), b"".join(body)


def _chunks(file: IO[bytes], text: bytes, chunk_bytes: int) -> Iterator[pa.StringArray]:
    while more := _unpack(file.read, chunk_bytes):
        text += more
        end = text.rfind(b"\n") + 1
        if len(text) - end > MAX_LINE_BYTES:
            raise Fault(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB. Is the file damaged?")
        if end:
            yield split_lines(memoryview(text)[:end])
            text = text[end:]
    if text:
        yield split_lines(text + b"\n")


class Body:
    """Routes each chunk's lines to the parser, and the results to their warps."""

    def __init__(
        self, header: Header, is_raw: bool, ids: int, row: int, chunks: Iterator[pa.StringArray]
    ) -> None:
        self.header, self.is_raw, self.table = header, is_raw, OpTable(header.binary_version)
        self._ids, self._row, self._chunks = ids, row, chunks
        self._warps = RawWarps(header) if is_raw else GroupedWarps(header)

    @property
    def listed_blocks(self) -> int:
        """Those that a grouped file has named so far, even without an instruction."""
        return 0 if isinstance(self._warps, RawWarps) else self._warps.listed_blocks

    @property
    def cluster(self) -> Triple:
        """As far as the blocks so far show."""
        x, y, z = (self._warps.last_member + 1).tolist()
        return x, y, z

    def cluster_order(self, blocks: Int64[np.ndarray, " blocks"]) -> Int64[np.ndarray, " blocks"]:
        return numbers_of(self._warps.places(blocks), self.header.grid, self.cluster)

    def __iter__(self) -> Iterator[Runs]:
        for lines in self._chunks:
            try:
                if isinstance(self._warps, RawWarps):
                    yield self._raw_runs(lines, self._warps)
                else:
                    yield self._grouped_runs(lines, self._warps)
            except Fault as fault:
                if fault.row is not None:
                    fault.row += self._row
                raise
            self._row += len(lines)
        self._warps.finish()

    def _grouped_runs(self, lines: pa.StringArray, warps: GroupedWarps) -> Runs:
        if self._ids:
            lines = self._split_ids(lines)[0]
        texts, text_of = distinct(lines)
        texts = pc.ascii_trim_whitespace(texts)
        is_code = ~matches(texts, _NOT_CODE)
        parsed, rows, picks = self._parse(texts, text_of, is_code)

        others = np.flatnonzero(~is_code)
        markers = [parse_marker(text) for text in strings(texts.take(others))]
        is_marker = np.zeros(len(texts), bool)
        is_marker[others] = [mark is not Mark.IGNORED for mark, _ in markers]
        marker_rows = np.flatnonzero(is_marker.take(text_of))
        sequence = [markers[i] for i in np.searchsorted(others, text_of[marker_rows]).tolist()]
        return _issued(Runs(parsed, picks, *warps.runs(sequence, marker_rows, rows)))

    def _raw_runs(self, lines: pa.StringArray, warps: RawWarps) -> Runs:
        lines, fields, has_ids = self._split_ids(lines)
        texts, text_of = distinct(lines)
        is_code = ~matches(texts, _REMARK)
        problem = f"expected {self._ids} ids and an instruction. Is the line cut short?"
        refuse(is_code[text_of] & ~has_ids, problem)
        parsed, rows, picks = self._parse(texts, text_of, is_code)
        rows, picks = rows[picks >= 0], picks[picks >= 0]
        order, keys, lengths = warps.runs(warps.keys(fields, rows), parsed.is_copy[picks])
        if self._ids >= RAW_IDS + CLUSTER_IDS:
            warps.note_members(fields, rows)
        return Runs(parsed, picks[order], keys, lengths)

    def _split_ids(
        self, lines: pa.StringArray
    ) -> tuple[pa.StringArray, Fields, Bool[np.ndarray, " lines"]]:
        """Lines without their ids, which would make every line distinct."""
        lines = pc.ascii_trim_whitespace(lines)
        fields = Fields(lines, max_splits=self._ids)
        numbered = pc.ascii_is_decimal(
            pc.binary_slice(lines.view(pa.binary()), 0, 1).view(pa.string())
        )
        has_ids = flags(numbered) & (fields.remaining() > self._ids)
        return pc.if_else(has_ids, fields.last(), lines), fields, has_ids

    def _parse(
        self,
        texts: pa.StringArray,
        text_of: Int32[np.ndarray, " lines"],
        is_code: Bool[np.ndarray, " texts"],
    ) -> tuple[Instructions, Int64[np.ndarray, " rows"], Int64[np.ndarray, " rows"]]:
        """The distinct instructions, the rows that hold an instruction, and which each holds.

        A replay marker counts as an instruction of its warp, and holds -1.
        """
        issues = is_code
        if self.header.tracer_version >= ASYNCHRONOUS_TRACER_VERSION:
            issues = is_code & ~matches(texts, _REPLAY)
        code = np.flatnonzero(issues)
        try:
            parsed = parse_instructions(texts.take(code), self.header, self.table)
        except Fault as fault:
            if fault.row is not None:
                fault.row = int(np.argmax(text_of == code[fault.row]))
            raise
        rows = np.flatnonzero(is_code.take(text_of))
        return parsed, rows, (np.cumsum(issues) * issues - 1).take(text_of.take(rows))


def _issued(runs: Runs) -> Runs:
    """Without the replay markers."""
    if (issues := runs.rows >= 0).all():
        return runs
    lengths = np.add.reduceat(issues, starts_of(runs.lengths), dtype=np.int64)
    return Runs(runs.parsed, runs.rows[issues], runs.keys[lengths > 0], lengths[lengths > 0])
