"""The disassembler's text, as instructions and operands."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from diffperf.isa import Opcode, decode
from diffperf.isa.control import control_bits
from diffperf.isa.terms import INSTRUCTION_BYTES

ZERO = 255
FIRST_UNIFORM = 256  # uniform registers follow the general ones
TRUE = 7
FIRST_UNIFORM_PREDICATE = 8

_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(?:@(!?U?P\w)\s+)?([\w.]+)\s*(.*?)\s*;")
_PLACE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_REGISTER = re.compile(r"(U?)R(\d+|Z)((?:\.\w+)*)")
_DESCRIPTORS = re.compile(r"gdesc\[(\w+)\]")  # of a warpgroup product, in registers from that on
_PREDICATE = re.compile(r"(U?)P(\d|T)")
_INDEXED = re.compile(r"(?:c\[(0x\w+)\]\s*|desc\[\w+\])?\[(.*)\]\s*((?:\.\w+)*)")
_INTEGER = re.compile(r"-?0x[0-9a-f]+")
_FLOAT = re.compile(r"[-+]?(\d[\d.e+-]*|INF|[QS]?NAN)")
_RELOCATION = re.compile(r"32@(lo|hi)\(\(?([\w$]+)(?: \+ (?:(0x\w+|\d+)|([.\w$]+)@srel))?\)?\)")
_SEPARATOR = re.compile(r"\s*,\s*|\s+(?=-?0x|`)")


@dataclass(frozen=True)
class Operand:
    kind: str  # register, predicate, integer, float, constant, address or name
    number: int = 0  # the register, the predicate, the value, or an offset in memory
    prefix: str = ""  # any of - ~ ! and | for the absolute value
    suffixes: tuple[str, ...] = ()
    terms: tuple["Operand", ...] = ()  # registers that add to the offset
    bank: int = 0
    text: str = ""


@dataclass
class Instruction:
    pc: int
    guard: Operand | None
    opcode: str
    operands: list[Operand]
    path: str  # of its source
    line: int  # 0 if unknown
    control: int = 0  # the bits with which the compiler schedules it
    text: str = ""

    @cached_property
    def meaning(self) -> Opcode:
        return decode(self.opcode)

    @cached_property
    def mnemonic(self) -> str:
        return self.meaning.mnemonic

    @cached_property
    def modifiers(self) -> tuple[str, ...]:
        return self.meaning.modifiers

    def has(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def choice(self, *options: str, default: str = "") -> str:
        """The first modifier that is one of `options`."""
        return next((each for each in self.modifiers if each in options), default)

    @property
    def place(self) -> str:
        return (
            f"{PurePath(self.path).name}, line {self.line}" if self.line else f"offset {self.pc:#x}"
        )


def parse_function(
    listing: str,
    section: str,
    code: bytes,
    first_pc: int,
    source_name: str,
    addresses: dict[str, int],
) -> list[Instruction]:
    """A section of code, as it is when loaded at `first_pc`. `code` is the same in binary."""

    def relocated(match: re.Match[str]) -> str:
        if match[2] not in addresses:
            return match[0]
        address = labels[match[4]] if match[4] else addresses[match[2]] + int(match[3] or "0", 0)
        return hex(address >> 32 if match[1] == "hi" else address & 0xFFFFFFFF)

    text = listing.partition(f"\n{section}:\n")[2].partition("\n//-----")[0]
    labels = dict(addresses)
    rows: list[tuple[re.Match[str], tuple[str, int]]] = []
    frames: list[tuple[str, int]] = []
    place = ("", 0)
    for line in text.split("\n"):
        if match := _INSTRUCTION.match(line):
            # Inlined code lists its innermost frame first. A trace has lines of one file only.
            names = [PurePath(path).name for path, _ in frames]
            own = [
                x
                for x, name in zip(frames, names, strict=True)
                if name == (source_name or names[-1])
            ]
            place, frames = own[0] if own else place, []
            rows.append((match, place))
        elif match := _PLACE.match(line):
            frames.append((match[1], int(match[2])))
        elif line.endswith(":"):
            labels[line[:-1].strip()] = first_pc + len(rows) * INSTRUCTION_BYTES
    instructions = []
    for match, place in rows:
        pc = int(match[1], 16)
        # Decimal text drops a NaN's payload, which matters where it is half of a double.
        immediate = int.from_bytes(code[pc + 4 : pc + 8], "little")
        plain = re.sub(r"\(\*.*\*\)|\.reuse", "", _RELOCATION.sub(relocated, match[4]))
        words = _SEPARATOR.split(plain.strip())
        operands = [_operand(word, labels, immediate) for word in words if word]
        guard = _operand(match[2], labels, 0) if match[2] else None
        control = control_bits(code[pc : pc + INSTRUCTION_BYTES])
        text = " ".join(match[0].partition("*/")[2].rstrip(" ;").split())
        instructions.append(
            Instruction(first_pc + pc, guard, match[3], operands, *place, control, text)
        )
    return instructions


def _operand(word: str, labels: dict[str, int], immediate: int) -> Operand:
    if _INTEGER.fullmatch(word):
        return Operand("integer", int(word, 16))
    if _FLOAT.fullmatch(word):
        return Operand("float", immediate, text=word)
    if word.startswith("`(") and word[2:-1] in labels:
        return Operand("integer", labels[word[2:-1]])
    word = _DESCRIPTORS.sub(r"\1", word)
    body = word.lstrip("-~!|")
    prefix, body = word[: len(word) - len(body)], body.replace("|", "")
    if match := _REGISTER.fullmatch(body):
        number = ZERO if match[2] == "Z" else int(match[2]) + FIRST_UNIFORM * bool(match[1])
        return Operand("register", number, prefix, tuple(match[3].split(".")[1:]), text=body)
    if match := _PREDICATE.fullmatch(body):
        first = FIRST_UNIFORM_PREDICATE * bool(match[1])
        return Operand("predicate", TRUE if match[2] == "T" else first + int(match[2]), prefix)
    if match := _INDEXED.fullmatch(body):
        parts = [_operand(part, labels, 0) for part in match[2].split("+")]
        if all(part.kind in ("integer", "register") for part in parts):
            return Operand(
                "constant" if match[1] else "address",
                sum(part.number for part in parts if part.kind == "integer"),
                prefix,
                tuple(match[3].split(".")[1:]),
                tuple(part for part in parts if part.kind == "register"),
                int(match[1] or "0", 16),
            )
    return Operand("name", text=word)
