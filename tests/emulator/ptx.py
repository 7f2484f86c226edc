"""Read one PTX kernel into the table of instructions that machine.c runs."""

import re
from dataclasses import dataclass, field

import numpy as np

from tests.emulator.opcodes import OPCODES

# These match machine.c.
PLAIN, BRANCH, EXIT, BLOCK_BARRIER, COLLECTIVE = range(5)
ANY_SPACE, GLOBAL, SHARED = range(3)
SHARED_BASE = 0x100000
SPECIAL_REGISTERS = ["%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%lanemask_lt"]
INSTRUCTION = np.dtype(
    [
        *((name, "i4") for name in ("opcode", "flow", "space", "guard", "negate", "mask")),
        ("slots", "i4", 6),
        ("offset", "i8"),
    ]
)

_NUMBERS = {name: number for number, name in enumerate(OPCODES)}
_FLOWS = {"bra": BRANCH, "ret": EXIT, "bar.sync": BLOCK_BARRIER}


class UnsupportedPtx(Exception):
    """The emulator cannot promise to run this PTX as a GPU would."""


@dataclass
class Program:
    """Every operand is a slot of 32 lanes: the special registers, the parameters, then constants and registers."""

    name: str
    parameters: dict[str, str]  # each one's type
    max_threads: int
    slots: dict[str, int] = field(default_factory=dict)
    constants: dict[int, int] = field(default_factory=dict)  # by slot
    lines: list[str] = field(default_factory=list)
    code: np.ndarray = None

    def slot(self, operand):
        if operand not in self.slots:
            self.slots[operand] = len(self.slots)
            if not re.fullmatch(r"%(p|r|rs|rd|f|fd)\d+|_|te?mp\w*|lo|hi", operand):
                self.constants[self.slots[operand]] = _constant(operand)
        return self.slots[operand]


def _constant(operand):
    if operand == "shared_words":
        return SHARED_BASE
    try:
        return (int(operand[2:], 16) if operand[:2] in ("0d", "0f") else int(operand.rstrip("U"), 0)) % 2**64
    except ValueError:
        raise UnsupportedPtx(f"unknown operand {operand}") from None


def parse(text):
    """Return the Program of the one entry in `text`."""
    text = re.sub(r"//.*", "", text)
    name, header, body = re.search(r"\.entry (\w+)\s*\((.*?)\{(.*)\}", text, re.DOTALL).groups()
    parameters = {label: kind for kind, label in re.findall(r"\.param \.(\w+)[^,)]* (\w+)\s*[,)]", header)}
    limit = re.search(r"\.maxntid (\d+)", header)
    program = Program(name, parameters, int(limit[1]) if limit else 1024)
    program.slots = {operand: slot for slot, operand in enumerate([*SPECIAL_REGISTERS, *parameters])}
    labels = {}
    for statement in body.split(";"):
        *names, line = statement.split(":")
        labels |= {label.strip("{} \t\n"): len(program.lines) for label in names}
        line = " ".join(line.lstrip("{} \t\n").split())
        if line and not line.startswith((".reg", ".pragma")):
            program.lines.append(line)
    program.code = np.array([_instruction(program, labels, line) for line in program.lines], INSTRUCTION)
    return program


def _instruction(program, labels, line):
    negate, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(\S+) )?(\S+) ?(.*)", line).groups()
    operands = re.findall(r"[^\s,{}|\[\]]+", rest)
    space, offset, mask = ANY_SPACE, 0, 0
    if opcode.startswith("ld.param."):
        opcode = opcode.replace("ld.param", "mov")
    elif opcode.startswith(("ld.", "st.", "atom.")):
        space = GLOBAL if ".global" in opcode else SHARED if ".shared" in opcode else ANY_SPACE
        opcode = re.sub(r"\.(global|shared|nc)\b", "", opcode)
        address = operands.pop(len(re.findall(r"[^\s,{}]+", rest.split("[")[0])))
        base, _, shift = address.partition("+")
        operands, offset = [base, *operands], int(shift or 0)
    elif opcode == "mov.b64" and "{" in rest:
        opcode = "unpack.b64" if rest.startswith("{") else "pack.b64"
    elif opcode.startswith("bra"):
        opcode, offset, operands = "bra", labels[operands[0]], []
    elif opcode.startswith("shfl") and "|" not in rest:
        operands.insert(1, "_")
    if opcode not in _NUMBERS or (opcode == "bar.sync" and operands != ["0"]):
        raise UnsupportedPtx(f"{program.name}: {line}")
    flow = _FLOWS.get(opcode, COLLECTIVE if ".sync" in opcode else PLAIN)
    if flow == COLLECTIVE:
        mask = program.slot(operands[-1])
    slots = [*map(program.slot, operands), *[0] * (6 - len(operands))]
    return _NUMBERS[opcode], flow, space, program.slot(guard) if guard else -1, bool(negate), mask, slots, offset
