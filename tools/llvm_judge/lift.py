"""Turns a kernel's assembly, with its branches and loops, into LLVM's machine IR (MIR)."""

import functools
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).parents[2] / "target/tools/llvm_opcodes.txt"

# Parts of mnemonics that newer chips spell differently from LLVM's pseudo-instructions.
RENAMED = [
    ("_NC_U32", "_U32"),
    ("_NUM_F", "_F"),
    ("S_LOAD_B32", "S_LOAD_DWORD"),
    ("S_LOAD_B64", "S_LOAD_DWORDX2"),
    ("S_LOAD_B128", "S_LOAD_DWORDX4"),
    ("S_LOAD_B256", "S_LOAD_DWORDX8"),
    ("V_ADD_F64_e32", "V_ADD_F64_pseudo_e32"),
    ("V_MUL_F64_e32", "V_MUL_F64_pseudo_e32"),
    ("V_LSHLREV_B64_e32", "V_LSHLREV_B64_pseudo_e32"),
    ("V_ADD_CO_CI_U32", "V_ADDC_U32"),
    ("V_SUB_CO_CI_U32", "V_SUBB_U32"),
    ("V_ADDC_CO_U32", "V_ADDC_U32"),
    ("V_SUBB_CO_U32", "V_SUBB_U32"),
]

HEADER = """--- |
  define amdgpu_kernel void @k() #0 { ret void }
  attributes #0 = { "amdgpu-flat-work-group-size"="1,256" }
...
---
name: k
machineFunctionInfo:
  isEntryFunction: true
body: |
"""

# The fields of s_set_vgpr_msb.
SRC0, SRC1, SRC2, DST = range(4)


class CannotJudge(Exception):
    """LLVM does not accept the kernel, or the lifted form of it."""


class Opcode(NamedTuple):
    """A line of the table that opcodes.cpp prints."""

    is_pseudo: bool
    results: int
    kinds: str
    implicit: list[str]


class Operand(NamedTuple):
    kind: str
    text: str


class Instruction(NamedTuple):
    line: int
    name: str
    operands: list[Operand]


@functools.cache
def opcodes() -> dict[str, Opcode]:
    if not TABLE.exists():
        raise CannotJudge(f"{TABLE} is missing; run `.ci/setup judge`")
    rows = (row.split() for row in TABLE.read_text().splitlines())
    return {
        name: Opcode(pseudo == "1", int(results), kinds[1:], implicit)
        for name, pseudo, results, kinds, *implicit in rows
    }


def run(command: list[str], text: str) -> str:
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if done.returncode:
        raise CannotJudge(done.stderr[max(done.stderr.find("*** Bad"), 0) :][:1500])
    return done.stdout


@functools.cache
def pseudo_name(real: str, accumulates: bool) -> str:
    """The name by which LLVM's passes know an encoded instruction."""
    base = re.sub(r"_(vi|gfx\d+a?|gfx9_gfx1\d)(_[av]cd)?$", "", real)
    if real.startswith("V_MFMA"):
        tail = "_vgprcd_e64" if real.endswith("vcd") else "_e64"
        names = [base + "_mac" + tail] * accumulates + [base + tail]
    elif real.startswith("V_WMMA"):
        names = [base.removesuffix("_twoaddr") + ("_twoaddr" if accumulates else "_threeaddr")]
        names += [base if accumulates else base.replace("twoaddr", "threeaddr")]
    else:
        names = [base] + [base.replace(old, new) for old, new in RENAMED if old in base]
        names += [re.sub(r"^(V_\w+?)V_\w+$", r"\1", name) for name in names]
        tails = ["_gfx9"] * base.startswith("DS_") + ["", "_e64"]
        names = [name + tail for name in names for tail in tails]
    for name in names:
        if name in opcodes() and opcodes()[name].is_pseudo:
            return name
    raise CannotJudge(f"no pseudo-instruction for {real}")


def msb_fields(name: str, operands: list[Operand]) -> dict[int, int]:
    """For each operand that s_set_vgpr_msb extends, the field that does so."""
    opcode = opcodes()[name]
    registers = [i for i, op in enumerate(operands[: len(opcode.kinds)]) if op.kind == "Reg"]
    results = [DST] * opcode.results
    if name.startswith("BUFFER_"):
        return dict(zip(registers, [DST, SRC0]))
    if name.startswith("DS_"):
        return dict(zip(registers, [*results, SRC0, SRC1, SRC2]))
    if name.startswith("GLOBAL_"):
        vectors = [i for i in registers if "VGPR" in operands[i].text]
        return dict(zip(vectors, [DST, SRC0] if "TO_LDS" in name else [*results, SRC0, SRC1]))
    sources = [i for i, kind in enumerate(opcode.kinds) if i >= opcode.results and kind != "i"]
    last = [] if "SCALE" in name else [DST]
    return {0: DST, **dict(zip(sources, [SRC0, SRC1, SRC2, *last]))} if results else {}


def with_high_bits(name: str, operands: list[Operand], mode: int) -> list[Operand]:
    raised = list(operands)
    for index, field in msb_fields(name, operands).items():
        kind, text = operands[index]
        if text.startswith("VGPR"):
            high = 256 * (mode >> 2 * field & 3)
            parts = (f"VGPR{int(part[4:]) + high}" for part in text.split("_"))
            raised[index] = Operand(kind, "_".join(parts))
    return raised


def basic_blocks(assembly: str, cpu: str) -> tuple[list[list[Instruction]], dict[str, int]]:
    """The kernel's blocks, as LLVM's assembler reads them, and the block that each label starts."""
    code = []
    for number, line in enumerate(assembly.split("\n"), 1):
        line = line.partition(";")[0].strip()
        if line.startswith(".size"):
            break
        if line.endswith(":") or line and not line.startswith("."):
            code.append((number, line))
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={cpu}", "-show-inst"]
    shown = iter(run(command, "".join(line + "\n" for _, line in code)).split("<MCInst #")[1:])
    blocks: list[list[Instruction]] = [[]]
    labels, mode = {}, 0
    for number, line in code:
        if line.endswith(":"):
            if blocks[-1]:
                blocks.append([])
            labels[line[:-1]] = len(blocks) - 1
            continue
        text = next(shown)
        operands = [Operand(*found) for found in re.findall(r"<MCOperand (\w+):([^>]*)>", text)]
        registers = [operand for operand in operands if operand.kind == "Reg"]
        accumulates = len(registers) > 3 and registers[0] == registers[3]
        name = pseudo_name(text.split(None, 2)[1].rstrip(">"), accumulates)
        if name == "S_SET_VGPR_MSB":
            mode = int(operands[0].text) & 255
            continue
        operands = with_high_bits(name, operands, mode) if mode else operands
        blocks[-1].append(Instruction(number, name, operands))
        if re.match("S_C?BRANCH|S_ENDPGM", name):
            blocks.append([])
    return blocks[:-1], labels


@functools.cache
def register(name: str) -> str:
    return "$" + re.sub(r"_(gfxpre11|gfx11plus|gfx9plus|vi|ci)\b", "", name).lower()


def spell(instruction: Instruction, labels: dict[str, int]) -> str:
    """One line of MIR, tagged with the line of assembly that it stands for."""
    _, results, kinds, implicit = opcodes()[instruction.name]
    words = [
        register(text) if kind == "Reg" else f"%bb.{labels[text]}" if kind == "Expr" else text
        for kind, text in instruction.operands
    ]
    words = (words + ["0"] * len(kinds))[: len(kinds)]
    for name in implicit:
        words.append(f"implicit{'-def' * name.startswith('=')} {register(name.lstrip('='))}")
    words.append(f"debug-instr-number {instruction.line}")
    written = ", ".join(words[:results]) + " = " if results else ""
    return f"    {written}{instruction.name} {', '.join(words[results:])}"


def lift(assembly: str, cpu: str) -> str:
    blocks, labels = basic_blocks(assembly, cpu)
    lines = []
    for index, block in enumerate(blocks):
        last = block[-1]
        successors = [labels[last.operands[0].text]] if "BRANCH" in last.name else []
        if last.name not in ("S_BRANCH", "S_ENDPGM"):
            successors.append(index + 1)
        lines.append(f"  bb.{index}:")
        lines.append("    successors: " + ", ".join(f"%bb.{s}" for s in dict.fromkeys(successors)))
        lines += [spell(instruction, labels) for instruction in block]
    return HEADER + "\n".join(lines) + "\n...\n"
