import gzip
import lzma
import random

import pytest
from trace_samples import BASE, EXIT, PROGRAM, grouped, header, load, one_warp, raw, write

from diffperf.support.errors import InputError
from diffperf.trace import assembly
from diffperf.trace.files.reader import read_kernel

PLAIN = one_warp()
RAW = raw({(0, 0, 0): [PROGRAM]})
COPY = f"0000 ffffffff 0 LDGSTS.E.128 2 R1 R2 16 1 {BASE:#x} 16"
GZIP = gzip.compress(PLAIN.encode(), mtime=0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("00g0 ffffffff 0 NOP 0 0", "PC must be a hexadecimal number, not '00g0'"),
        ("0000 1ffffffff 0 NOP 0 0", "mask must have 8"),
        ("0000 ffffffff -1 NOP 0 0", "destination count must be 0 to"),
        ("0000 ffffffff 1 NOP 0 0", "'NOP' is not a register"),
        ("0000 ffffffff 1 R256 MOV 0 0", "'R256' is not a register"),
        ("0000 ffffffff 0 7 0 0", "'7' is not an opcode"),
        ("0000 ffffffff 0 NOP 0", "ends before its memory width"),
        ("0000 ffffffff 0 STG 0 4 3 0x80 4", "address mode must be 0 to 2"),
        ("0000 ffffffff 0 STG 0 4 1 0x80 4.5", "stride must be a decimal integer"),
        ("0000 00000007 0 STG 0 4 2 0x80 4", "ends before its address delta"),
        ("0000 00000003 0 STG 0 4 0 0x80", "ends before its address"),
        ("0000 ffffffff 0 UTMALDG.2D 0 4 9 9", "a bulk copy needs its barrier"),
        ("0000 ffffffff 0 UTCHMMA 0 0", "UTCHMMA uses the tensor memory of sm_100"),
        ("0000 00000001 0 SYNCS.ARRIVE.TRANS64 0 4 1 0x400 0 0", "with register values"),
        ("0000 00000003 0 SYNCS.ARRIVE.TRANS64.A1T0 0 4 0 0x400", "in each active lane"),
    ],
)
@pytest.mark.parametrize("layout", [grouped, raw])
@pytest.mark.parametrize("chunk_bytes", [16, 1 << 20])
def test_a_bad_field_is_located(tmp_path, line, message, layout, chunk_bytes):
    text = layout({(0, 0, 0): [[*PROGRAM, *PROGRAM, line, EXIT]]})
    number = text[: text.index(line + "\n")].count("\n") + 1
    with pytest.raises(InputError, match=f"kernel-1.traceg, line {number}: .*{message}"):
        read_kernel(write(tmp_path, text), chunk_bytes)


BAD_FILES = {
    "empty": ("", "is empty"),
    "bare carriage returns": (PLAIN.replace("\n", "\r"), "LF or CRLF"),
    "table": ("name,cycles\na,1\n", "not an Accel-Sim kernel trace"),
    "binary": (bytes(range(256)), "not an Accel-Sim kernel trace"),
    "header only": (header(), "no instructions"),
    "empty warp": (one_warp([]), "no instructions"),
    "large block": (one_warp(threads=1025), "line 4: .*1 to 1024 threads"),
    "empty grid": (one_warp(grid=(0, 1, 1)), "line 3: -grid dim"),
    "shmem": (one_warp(shmem="lots"), "line 5: -shmem"),
    "cut warp": (PLAIN[: PLAIN.index(EXIT)], "truncated, 1 short"),
    "cut block": (PLAIN.replace("#END_TB", ""), "before #END_TB"),
    "high count": (PLAIN.replace("insts = 4", "insts = 6"), "line 22: .*2 short"),
    "low count": (PLAIN.replace("insts = 4", "insts = 3"), "line 21: no 'insts ='"),
    "no count": (PLAIN.replace("insts = 4", "warp = 0"), "followed by one 'insts"),
    "no block": (PLAIN.replace("thread block = 0,0,0", ""), "must come before"),
    "no markers": (header() + EXIT, "needs either #BEGIN_TB"),
    "warp outside": (PLAIN.replace("warp = 0", "warp = 1"), "warp 1 is outside"),
    "warp twice": (PLAIN.replace("#END_TB", "warp = 0"), "warp 0 appears twice"),
    "block outside": (grouped({(0, 1, 0): [PROGRAM]}), "outside the grid"),
    "block twice": (PLAIN + PLAIN.removeprefix(header()), r"block \(0, 0, 0\) appears twice"),
    "two kernels": (PLAIN + PLAIN, "line 23: expected an instruction"),
    "raw warp outside": (RAW + f"0 0 0 1 {EXIT}", "line 18: the warp is outside"),
    "raw block outside": (RAW + f"0 0 1 0 {EXIT}", "line 18: the block is outside"),
    "raw cut line": (RAW + "0 0", "line 18: .*cut short"),
    "raw half a copy": (RAW + f"0 0 0 0 {COPY}", "LDGSTS lacks its second line"),
    "endless line": (PLAIN + "0" * (9 << 20), "longer than 4 MiB"),
    "cut xz": (lzma.compress(PLAIN.encode())[:-30], "truncated or damaged"),
    "cut gzip": (GZIP[:-30], "truncated or damaged"),
    "damaged gzip": (GZIP[:10] + b"\xff" * 50, "truncated or damaged"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_unusable_kernel_files(tmp_path, name):
    text, message = BAD_FILES[name]
    with pytest.raises(InputError, match=f"kernel-1.traceg.*{message}"):
        load(tmp_path, text)


def test_a_kernel_beyond_the_index_range_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="may have 3 instructions"):
        load(tmp_path, PLAIN)


@pytest.mark.parametrize("text", [PLAIN, RAW], ids=["grouped", "raw"])
def test_damage_never_raises_another_exception(tmp_path, text):
    chance, refused = random.Random(0), 0
    for _ in range(200):
        at = chance.randrange(len(text))
        insert = chance.choice([b"", b" ", b"\n", b"-", b"=", b"\xff", b"\0", b"9" * 30])
        damaged = text[:at].encode() + insert + text[at + chance.choice([0, 1, 5, 999]) :].encode()
        try:
            read_kernel(write(tmp_path, damaged))
        except InputError:
            refused += 1
    assert 50 < refused < 200
