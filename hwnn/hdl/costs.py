"""What a core takes, stated without synthesis."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    cells: int
    """Packed logic cells on iCE40, and LUTs on the other families. An estimate."""
    block_rams: int
    dsps: int
    latency: int
    """Cycles from a row's last input beat to its result, exactly.

    If the beat is taken in cycle `t` (`i.valid` and `i.ready` are both high before that cycle's
    closing edge), `o.valid` is first high in cycle `t + latency`. So it is 0 with no register on
    the way, and 1 with one. It holds when no earlier row is still in the core.
    Where recall takes a varying number of steps, it is the worst case.
    """
    interval: int
    """Cycles between results, exactly, while `i.valid` and `o.ready` stay high. At least 1."""
