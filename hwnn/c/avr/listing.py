"""A routine as the string literals of a C `__asm__` block."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from hwnn.c.avr.assembly import Code

_WIDTH = 84
_BYTES_PER_LINE = 20


def listing(code: Code, prefix: str) -> str:
    """`$` parts instructions. Those that differ between chips go through the header's macros."""
    return "\n".join(f"    {line}" for line in _lines(code, prefix))


def _lines(code: Code, prefix: str) -> Iterator[str]:
    for far, lines in groupby(code.lines, key=lambda line: line[0] == "far"):
        if far:
            yield f'{prefix}_IF_FAR("{" $ ".join(_instruction(*line[1:]) for line in lines)}\\n")'
        else:
            yield from _common_lines(lines, prefix)
    for data in code.data:
        yield f"/* Table: {data.title} */"
        yield f'"{data.label}:\\n"'
        content = data.content() + bytes(data.size % 2)
        for start in range(0, len(content), _BYTES_PER_LINE):
            yield f'".byte {",".join(map(str, content[start : start + _BYTES_PER_LINE]))}\\n"'


def _common_lines(lines: Iterable[tuple[Any, ...]], prefix: str) -> Iterator[str]:
    macro, pending = "", ""
    for op, *operands in [*lines, ("end",)]:
        text = _instruction(op, *operands)
        starts_line = op in ("comment", "label", "lpm", "jmp", "end")
        if pending and (starts_line or len(pending) + len(text) > _WIDTH):
            yield f'{macro}"{pending.rstrip()}\\n"'
            macro = pending = ""
        if op == "comment":
            yield f"/* {operands[0]} */"
        elif op == "label":
            pending = f"{operands[0]}: "
        elif op in ("lpm", "jmp"):
            macro, pending = f"{prefix}_{op.upper()} ", text.removeprefix(op + " ")
        elif op != "end":
            pending += text if not pending or pending.endswith(": ") else f" $ {text}"


def _instruction(op: str, *operands: Any) -> str:
    names = (f"r{operand}" if isinstance(operand, int) else operand for operand in operands)
    return f"{op} {', '.join(names)}".rstrip()
