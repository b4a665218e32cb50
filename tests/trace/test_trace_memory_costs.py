import pytest
from trace_samples import (
    BASE,
    LOCAL_BASE,
    SHARED_BASE,
    column,
    grouped,
    load,
    one_warp,
    requests,
    write,
)

from diffperf.trace.files.reader import read_kernel
from diffperf.trace.kernel import FIRST_COPY_GROUP, NO_REGISTER, Kind

LINE = BASE // 128


def access(tmp_path, opcode, addresses, mask="ffffffff", **options):
    kernel = load(tmp_path, one_warp([f"0000 {mask} 0 {opcode} 0 4 {addresses}"], **options))
    return column(kernel, "kind")[0], column(kernel, "passes")[0], requests(kernel)


@pytest.mark.parametrize(
    ("stride", "passes"), [(0, 1), (1, 1), (4, 1), (8, 2), (16, 4), (128, 32), (132, 1)]
)
@pytest.mark.parametrize("opcode", ["LDS.128", "STS", "ATOMS.ADD"])
def test_shared_bank_conflicts(tmp_path, opcode, stride, passes):
    assert access(tmp_path, opcode, f"1 0x0 {stride}") == (Kind.SHARED, passes, [])


@pytest.mark.parametrize(
    ("opcode", "mask", "addresses", "kind", "passes", "rows"),
    [
        # Sectors 4, 3, 2 and 1 take one pass; sector 0 is in the bank of sector 4.
        ("LDG.E", "ffffffff", f"1 {BASE + 4:#x} 4", Kind.LOAD, 2, [(1, 1, 0, 1), (0, 15, 0, 4)]),
        ("LDG.E", "ffffffff", f"1 {BASE + 32:#x} 4", Kind.LOAD, 1, [(1, 1, 0, 1), (0, 14, 0, 3)]),
        ("LDG.E", "ffffffff", f"1 {BASE + 124:#x} -4", Kind.LOAD, 1, [(0, 15, 0, 4)]),
        (
            "LDG.E",
            "ffffffff",
            f"1 {BASE:#x} 128",
            Kind.LOAD,
            32,
            [(line, 1, 0, 1) for line in reversed(range(32))],
        ),
        # Banks 0, 0, 1, 1 in order: three passes, although no bank has more than two sectors.
        (
            "LDG.E",
            "80010101",
            f"2 {BASE + 32:#x} 128 96 128",
            Kind.LOAD,
            3,
            [(3, 1, 0, 1), (2, 1, 0, 1), (1, 2, 0, 1), (0, 2, 0, 1)],
        ),
        ("LDG.E", "00000003", f"0 0x0 {BASE:#x}", Kind.LOAD, 1, [(0, 1, 0, 1)]),
        ("LDG.E", "ffffffff", "1 0x0 0", Kind.LOAD, 1, []),
        ("STG.E", "00000000", "1 0x0 0", Kind.STORE, 1, []),
        ("ATOMG.E.ADD", "00000000", "0", Kind.ATOMIC, 1, []),
        ("LDG.E.STRONG.GPU", "ffffffff", f"1 {BASE:#x} 4", Kind.UNCACHED_LOAD, 4, [(0, 15, 0, 4)]),
        ("LDG.E.STRONG.SYS", "ffffffff", f"1 {BASE:#x} 4", Kind.LOAD, 1, [(0, 15, 0, 4)]),
        ("STG.E", "00000fff", f"1 {BASE:#x} 4", Kind.STORE, 1, [(0, 3, 0xFFF, 2)]),
        ("STG.E.U8", "ffffffff", f"1 {BASE:#x} 4", Kind.STORE, 1, [(0, 15, 0xFFFFFFFF, 4)]),
        ("STG.E.64", "0000000f", f"1 {BASE:#x} 8", Kind.STORE, 1, [(0, 1, 0xFF, 1)]),
        ("STG.E.S8", "0000000f", f"1 {BASE:#x} 1", Kind.STORE, 1, [(0, 1, 1, 1)]),
        ("RED.E.ADD", "ffffffff", f"1 {BASE:#x} 0", Kind.ATOMIC, 32, [(0, 1, 0, 32)]),
        ("RED.E.ADD", "0000001f", f"2 {BASE:#x} 0 4 28 0", Kind.ATOMIC, 4, [(0, 3, 0, 4)]),
        ("LDC", "ffffffff", f"1 {BASE:#x} 4", Kind.COMPUTE, 0, []),
    ],
)
def test_coalescing(tmp_path, opcode, mask, addresses, kind, passes, rows):
    expected = [(LINE + line, *rest) for line, *rest in rows]
    assert access(tmp_path, opcode, addresses, mask) == (kind, passes, expected)


@pytest.mark.parametrize(
    ("opcode", "address", "options", "kind"),
    [
        ("LD.E", BASE, {}, Kind.LOAD),
        ("ST.E", BASE, {}, Kind.STORE),
        ("LD.E", SHARED_BASE, {}, Kind.SHARED),
        ("LD.E", LOCAL_BASE, {}, Kind.LOAD),
        ("ST.E", LOCAL_BASE, {}, Kind.LOCAL_STORE),
        ("ST.E", LOCAL_BASE + 0xFFFD80, {}, Kind.LOCAL_STORE),
        ("ST.E", LOCAL_BASE + 2**24, {}, Kind.STORE),
        ("ATOM.E.ADD", SHARED_BASE, {}, Kind.SHARED),
        ("ATOM.E.ADD", BASE, {}, Kind.ATOMIC),
        ("ST.E", BASE, {"shmem_base_addr": None}, Kind.SHARED),
        ("ST.E", SHARED_BASE, {"local_mem_base_addr": hex(SHARED_BASE - 2**25)}, Kind.SHARED),
    ],
)
def test_generic_accesses_go_by_address(tmp_path, opcode, address, options, kind):
    assert access(tmp_path, opcode, f"1 {address:#x} 4", **options)[0] == kind


def listed(pieces, width_bytes=16):
    return "0 " + " ".join(hex(width_bytes * piece) for piece in pieces)


LANES = range(32)


@pytest.mark.parametrize(
    ("opcode", "mask", "addresses", "passes", "phases"),
    [
        ("LDS", "ffffffff", "1 0x0 8", 2, 1),
        ("LDS.64", "ffffffff", "1 0x0 8", 2, 2),
        ("LDS.64", "ffffffff", "1 0x0 16", 4, 2),
        ("LDS.64", "ffffffff", listed([lane // 2 for lane in LANES], 8), 1, 1),
        ("LDS.128", "ffffffff", "1 0x0 16", 4, 4),
        ("LDS.128", "ffffffff", listed([lane % 8 * 4 + lane // 8 for lane in LANES]), 16, 4),
        ("LDS.128", "ffffffff", listed([lane % 8 for lane in LANES]), 4, 4),
        ("LDS.128", "ffffffff", listed([lane & ~2 for lane in LANES]), 4, 2),
        ("LDS.128", "ffffffff", "1 0x0 0", 2, 2),
        ("STS.128", "ffffffff", "1 0x0 0", 4, 4),
        ("STS.128", "000000ff", "1 0x0 128", 8, 1),
        ("STS.128", "01010101", "1 0x0 128", 4, 4),
        ("LDSM.16.M88.4", "ffffffff", "1 0x0 16", 4, 4),
        ("LDSM.16.M88.4", "ffffffff", "1 0x0 64", 16, 4),
        ("LDSM.16.MT88.2", "ffffffff", "1 0x0 128", 16, 2),
        ("LDSM.16.M88", "ffffffff", "1 0x0 144", 1, 1),
    ],
)
def test_wide_shared_accesses_conflict_within_their_phases(
    tmp_path, opcode, mask, addresses, passes, phases
):
    ops = load(tmp_path, one_warp([f"0000 {mask} 0 {opcode} 0 4 {addresses}"])).ops
    assert (ops.phased_passes[0], ops.phases[0]) == (passes, phases)


@pytest.mark.parametrize(
    ("line", "barrier"),
    [
        ("0 BAR.SYNC 0 0", (0, 0, False)),
        ("0 BAR.SYNC 0 0 3", (3, 0, False)),
        ("0 BAR.SYNC 0 0 64", (3, 2, True)),  # the last immediate, from an older tracer
        ("0 BAR.SYNC 0 0 1 64 Val", (1, 2, False)),
        ("0 BAR.SYNC 0 0 1 128 Val", (1, 0, False)),
        ("1 R4 BAR.SYNC 0 0 64 0 Val 1 a", (10, 2, False)),
        ("0 BAR.ARV 1 R4 0 3 0 Val 32" + " 60" * 32, (3, 3, False)),
        ("1 R5 BAR.SYNC 1 R5 0 0 0 Val 1 400002 1 400002", (2, 2, False)),
        ("1 R4 BAR.SYNC 0 0 64 0 NoVal", (3, 2, True)),
        ("0 BAR.SYNC 0 0 STORE_DATA x", (0, 0, False)),
    ],
)
def test_which_barrier_a_line_names(tmp_path, line, barrier):
    text = grouped({(0, 0, 0): [[f"0000 ffffffff {line}"]] * 4}, grid=(1, 1, 1), threads=128)
    kernel, notes = read_kernel(write(tmp_path, text))
    assert (*divmod(kernel.ops.barrier[0], 16)[::-1], bool(notes)) == barrier
    assert kernel.ops.destination[0] == NO_REGISTER


STEPS = {
    "copy": f"0000 ffffffff 0 LDGSTS.E.128 2 R1 R2 16 1 {BASE:#x} 16 0",
    "masked": "0010 00000000 0 LDGSTS.E.128 2 R1 R2 16 1 0x0 0 0",
    "commit": "0020 ffffffff 0 LDGDEPBAR 0 0 0",
    "wait0": "0030 ffffffff 0 DEPBAR.LE 0 0 0",
    "wait1": "0040 ffffffff 0 DEPBAR.LE 0 0 1",
    "wait": "0050 ffffffff 0 DEPBAR.LE 0 0",
}


def stand_ins(registers):
    return {
        i: r - FIRST_COPY_GROUP
        for i, r in enumerate(registers)
        if FIRST_COPY_GROUP <= r < NO_REGISTER
    }


@pytest.mark.parametrize(
    ("program", "written", "read"),
    [
        ("copy copy masked commit wait0", {1: 0}, {4: 0}),
        ("copy commit copy commit wait1 wait0", {0: 0, 2: 1}, {4: 0, 5: 1}),
        ("copy commit copy commit wait", {0: 0, 2: 1}, {4: 1}),
        ("copy commit wait1", {0: 0}, {}),
        ("copy commit masked commit commit wait1", {0: 0}, {5: 0}),
        ("copy commit wait0 wait0", {0: 0}, {2: 0}),
        ("copy wait0", {}, {}),
        ("commit " * 17 + "copy commit wait0", {17: 1}, {19: 1}),
    ],
)
def test_wait_groups(tmp_path, program, written, read):
    kernel = load(tmp_path, one_warp([STEPS[step] for step in program.split()]))
    assert stand_ins(column(kernel, "destination")) == written
    assert stand_ins(sources[0] for sources in column(kernel, "sources")) == read
