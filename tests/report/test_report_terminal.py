from dataclasses import replace

import pyarrow as pa
import pytest

from diffperf import Sweep, load_gpu
from diffperf.explore.sensitivity import Sensitivity
from diffperf.report.terminal.exploration import print_sensitivities, print_sweep
from diffperf.report.terminal.simulate import print_result
from diffperf.results.source_lines import by_source_line
from diffperf.results.stack import PARTS

NAMES = {
    "[bold]gemm[/x]": "[bold]gemm[/x]",
    "a:smile:b<int, 2>": "a:smile:b<int, 2>",
    "red\x1b[31m\nline": "red?[31m?line",
    "größe": "größe",
    "k" * 500: "k" * 33 + "...",
}


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


def sweep_of(trace, designs):
    """Each design is larger and faster than the one before, and the last was rechecked."""
    front = pa.Table.from_pylist(
        [
            {"design": name, "area_mm2": 1.0 + i, "time_us": 139.0 - i, "simulated_time_us": 100.0}
            for i, name in enumerate(designs)
        ]
    )
    fastest = front.sort_by("time_us")
    setting = "scaler", load_gpu(), {trace: 1.0}, False
    return Sweep(*setting, len(designs), 0, None, front, fastest, fastest[:1])


def test_the_summary_gives_cycles_stack_and_kernels(example_result, capsys):
    print_result(example_result)
    text = capsys.readouterr().out
    rows = {words[0]: words[1:] for words in map(str.split, text.splitlines()) if words}
    assert f"{example_result.cycles:,.0f} cycles" in text
    for part in set(PARTS) - {"control"}:
        assert rows[part][0] == f"{getattr(example_result.stack, part):,.0f}"
    assert all(kernel.name[:30] in text for kernel in example_result.kernels)


def test_the_summary_of_many_kernels_fits_a_screen(example_result, capsys):
    print_result(replace(example_result, kernels=example_result.kernels * 50))
    assert len(capsys.readouterr().out.splitlines()) <= 32


@pytest.mark.parametrize(("name", "shown"), NAMES.items(), ids=range(len(NAMES)))
def test_names_stay_text(example_result, capsys, name, shown):
    kernels = (replace(example_result.kernels[0], name=name),)
    print_result(replace(example_result, kernels=kernels))
    assert capsys.readouterr().out.count(shown) == 2  # in its limit, and in the table


def test_the_name_of_a_trace_stays_text(example_result, capsys):
    print_result(replace(example_result, name="[/a]\x1b"))
    print_sweep(sweep_of("[/a]\x1b", ["design"]))
    assert capsys.readouterr().out.count("[/a]?: ") == 2


def test_a_sweep_shows_the_fastest_the_whole_front_and_both_times(capsys):
    print_sweep(sweep_of("trace", [f"d{index}" for index in range(30)]))
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("d")]
    assert [row[0] for row in rows[:8]] == [f"d{index}" for index in range(29, 21, -1)]
    assert (rows[8][0], rows[15][0]) == ("d29", "d0")
    assert rows[16:] == [["d29", "30.0", "110.00", "100.00", "+10.0%"]]


def test_a_designs_name_stays_text(capsys):
    print_sweep(sweep_of("trace", ["[bold]a:smile:\x1b[/x]"]))
    assert capsys.readouterr().out.count("[bold]a:smile:?[/x]") == 3


def test_an_instruction_or_line_without_stalls_is_not_blamed(example_result, capsys):
    kernel, none = example_result.kernels[0], {"sync": 0.0, "mem_data": 0.0}
    quiet = replace(kernel.instructions[0], source_line=7, waiting_cycles=none, awaited_cycles=none)
    for lines, heading in (((), "most waited for"), (by_source_line([quiet]), "source line")):
        kernels = (replace(kernel, instructions=(quiet,), lines=lines),)
        print_result(replace(example_result, kernels=kernels))
        _, found, table = capsys.readouterr().out.partition(heading)
        assert found
        assert quiet.opcode not in table
        assert "sync" not in table


def test_a_field_that_changes_nothing_is_not_listed_as_worth_most(capsys):
    print_sensitivities(
        [Sensitivity("sm.count", 4, 2.0, 0.0), Sensitivity("sm.blocks", 32, 0.0, None)]
    )
    text = capsys.readouterr().out
    assert "sm.count" in text
    assert "sm.blocks" not in text
