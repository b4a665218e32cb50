"""Rewrite the table of fields at the end of docs/gpus.md from their declarations."""

from pathlib import Path

from diffperf.engine.fields import Field
from diffperf.gpu import FIELDS, flatten, load_gpu
from diffperf.support.files import write_text

PAGE = Path(__file__).resolve().parent.parent / "docs" / "gpus.md"
MARKER = "<!-- `make docs` writes the rest of this page. -->\n"


def shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, str) and len(value) > 20:
        return f"{value[:9]}…{value[-17:]}"
    return str(list(value) if isinstance(value, tuple) else value).lower()


def allowed(field: Field) -> str:
    if field.allowed:
        return ", ".join(map(str, field.allowed))
    if field.kind == "choice":
        return {bool: "true, false", tuple: f"a list, in {field.unit}", str: "text"}[field.type]
    steps = f", in steps of {field.step}" if field.step > 1 else ""
    return f"{field.low:,} to {field.high:,} {field.unit}{steps}"


def table() -> str:
    rows = [["Key", "Kind", "Values", "`rtx3070`", "Meaning", "Accel-Sim"], ["---"] * 6]
    for key, value in flatten(load_gpu("rtx3070")).items():
        field = FIELDS[key]
        option = f"`{field.accelsim}`" if field.accelsim else f"always {shown(field.default)}"
        rows.append([f"`{key}`", field.kind, allowed(field), shown(value), field.meaning, option])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def page() -> str:
    prose = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return f"{prose}{MARKER}\n{table()}"


if __name__ == "__main__":
    write_text(PAGE, page())
