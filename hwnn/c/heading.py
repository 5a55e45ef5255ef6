"""The lists of inputs and outputs in the header's opening comment."""

from collections.abc import Sequence

from hwnn.c.source import LINE
from hwnn.model import Input, Model
from hwnn.text import comment

_LONGEST_SINGLE_COLUMN = 8
_MOST_PADDING = 24
_GAP = "    "


def inputs(model: Model) -> list[str]:
    return _numbered([(channel.name, _range(channel)) for channel in model.inputs])


def outputs(model: Model) -> list[str]:
    if model.has_classes:
        return _numbered([(str(label), "") for label in model.labels])
    return _numbered([(o.name, _meaning(o.scale, o.offset)) for o in model.outputs])


def _range(channel: Input) -> str:
    if not channel.exponent:
        return f"{channel.lo} to {channel.hi}"
    power = abs(channel.exponent)
    scale = f"{'*' if channel.exponent > 0 else '/'} {2**power if power < 20 else f'2^{power}'}"
    return f"{channel.lowest:.7g} to {channel.highest:.7g} (integer: value {scale})"


def _meaning(scale: float, offset: float) -> str:
    scaled = "score" if scale == 1 else f"score * {scale:.9g}"
    return f"{scaled} {'+' if offset > 0 else '-'} {abs(offset):.9g}" if offset else scaled


def _numbered(items: Sequence[tuple[str, str]]) -> list[str]:
    """Names and their notes, in as many columns as a long list has room for."""
    names = [comment(name) for name, _ in items]
    digits, room = len(str(len(items) - 1)), min(max(map(len, names)), _MOST_PADDING)
    cells = [
        f"{index:{digits}}  {name:{room}}  {note}".rstrip()
        for index, (name, (_, note)) in enumerate(zip(names, items, strict=True))
    ]
    width = max(map(len, cells))
    across = 1 if len(cells) <= _LONGEST_SINGLE_COLUMN else max(LINE // (width + len(_GAP)), 1)
    down = -(-len(cells) // across)
    return [_GAP.join(c.ljust(width) for c in cells[row::down]).rstrip() for row in range(down)]
