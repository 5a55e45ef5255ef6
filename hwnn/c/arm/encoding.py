"""The routine `void encode(readings, codes, table)`, for integers or for floats."""

from dataclasses import dataclass

import numpy as np

from hwnn.c.arm.code import HIGH, LOW, TABLE, Words
from hwnn.c.arm.thumb import Thumb
from hwnn.c.plan import Plan
from hwnn.c.source import c_bits
from hwnn.model import Ints

_READINGS, _CODES, _VALUE, _SETTING, _BITS, _TOP_BIT, _END = LOW
_LAST_SAMPLE, _TABLE_START = HIGH[:2]
_STRAIGHT_CHANNELS = {"size": 4, "speed": 32}
_UNROLL = {"size": 2, "speed": 4}
_UNIT_EXPONENT = 158
"""The exponent field of a float whose leading one is bit 31 of its integer value."""


def can_encode_floats(plan: Plan) -> bool:
    """A register gives only its low byte as the count of a shift."""
    return all(_UNIT_EXPONENT - channel.exponent < 256 for channel in plan.model.inputs)


def encoder(core: type[Thumb], plan: Plan, *, floats: bool) -> Thumb:
    model, code = plan.model, core()
    settings = {
        "unit": np.array([(_UNIT_EXPONENT - i.exponent) * floats for i in model.inputs]),
        "lowest": np.array([i.lo for i in model.inputs]),
        "shift": np.array([i.shift for i in model.inputs]),
        "top": np.array([i.top for i in model.inputs]),
    }
    size = 4 if floats else model.reading_bits // 8
    writer = _Writer(code, settings, floats, size, plan.stages[0].input_bytes)
    code.save_registers([4, 5, 6, 7])
    code(f"mov r{TABLE}, r2")
    if floats:
        code.constant(_TOP_BIT, 2**31)
    done = 0
    if not floats and model.n_inputs > _STRAIGHT_CHANNELS["size"]:
        done = code.encode_in_fours(plan, _READINGS, _CODES, LOW[2:])
    if done:
        for index in range(done, model.n_inputs):
            writer.reading(index % len(model.inputs))
    else:
        writer.row(model.window, plan.options.optimize)
    code.restore_and_return([4, 5, 6, 7])
    return code


@dataclass(frozen=True, eq=False)
class _Writer:
    code: Thumb
    settings: dict[str, Ints]
    """For each channel, in the order of their use."""
    floats: bool
    reading_bytes: int
    code_bytes: int

    def row(self, window: int, optimize: str) -> None:
        code, channels, size = self.code, len(self.settings["top"]), self.reading_bytes
        varying = {key: values for key, values in self.settings.items() if np.ptp(values)}
        if not varying:
            channels, window = channels * window, 1
        tabled = bool(varying) and channels > _STRAIGHT_CHANNELS[optimize]
        entry = self._table(varying) if tabled else None
        if tabled and window > 1:
            code(f"mov r{_TABLE_START}, r{TABLE}")
        with code.loop(window, _READINGS, channels * size, _LAST_SAMPLE, _VALUE):
            if tabled and window > 1:
                code(f"mov r{TABLE}, r{_TABLE_START}")
            unroll = channels if varying and not tabled else _UNROLL[optimize]
            for channel in code.repeat(channels, unroll, _READINGS, size, _END, _VALUE):
                self.reading(channel * bool(varying), entry)
            code.forget(TABLE)

    def _table(self, varying: dict[str, Ints]) -> np.dtype:
        kinds = [(k, f"<{'iu'[int(v.min() >= 0)]}{c_bits(v) // 8}") for k, v in varying.items()]
        entries = np.zeros(len(self.settings["top"]), np.dtype(kinds, align=True))
        for key, values in varying.items():
            entries[key] = values
        title = f"each channel's {', '.join(varying)}"
        self.code.tables.append(Words.of_bytes(title, entries.tobytes()))
        return entries.dtype

    def reading(self, channel: int, entry: np.dtype | None = None) -> None:
        """Its settings come from an `entry` of the table where that has them."""
        code, passed = self.code, 0

        def setting(key: str) -> int | None:
            """A constant, or `None` once it is in its register."""
            nonlocal passed
            if entry is None or entry.fields is None or key not in entry.fields:
                return int(self.settings[key][channel])
            kind, offset = entry.fields[key][:2]
            code.pass_over(TABLE, offset - passed)
            load = code.load_signed if kind.kind == "i" else code.load
            load(_SETTING, TABLE, kind.itemsize)
            passed = offset + kind.itemsize
            return None

        if self.floats:
            lowest = self.settings["lowest"]
            self._truncate(
                setting("unit"), (lowest[channel] if entry is None else lowest.min()) < 0
            )
        else:
            code.load_signed(_VALUE, _READINGS, self.reading_bytes)
        is_unsigned = self._lower(setting("lowest"))
        shift, down = setting("shift"), "lsrs" if is_unsigned else "asrs"
        if shift is None:
            code(f"{down} r{_VALUE}, r{_SETTING}")
        elif shift:
            code(f"{down} r{_VALUE}, r{_VALUE}, #{shift}")
        self._hold(setting("top"), is_unsigned)
        code.store(_VALUE, _CODES, self.code_bytes)
        if entry is not None:
            code.pass_over(TABLE, entry.itemsize - passed)

    def _truncate(self, unit: int | None, has_negatives: bool) -> None:
        """A float as a saturated integer, with NaN as the least. It needs no FPU."""
        code = self.code
        code.load(_BITS, _READINGS, 4)
        # Where no negative reading matters, its sign stays with the exponent and so saturates it.
        code.field(_VALUE, _BITS, 23, 8 if has_negatives else 9)
        if unit is not None:
            code.constant(_SETTING, unit)
        code(f"subs r{_SETTING}, r{_SETTING}, r{_VALUE}")
        code("bgt 1f")
        code.constant(_VALUE, 0x7F80_0000)
        code(f"cmp r{_VALUE}, r{_BITS}")  # above infinity lie NaN and all that is negative
        code(f"sbcs r{_VALUE}, r{_VALUE}")
        code(f"mvns r{_VALUE}, r{_VALUE}")
        code(f"eors r{_VALUE}, r{_TOP_BIT}")
        code("b 2f")
        code.label(1)
        code(f"lsls r{_VALUE}, r{_BITS}, #8")
        code(f"orrs r{_VALUE}, r{_TOP_BIT}")
        code(f"lsrs r{_VALUE}, r{_SETTING}")
        if has_negatives:
            code(f"cmp r{_BITS}, #0")
            code("bpl 2f")
            code(f"negs r{_VALUE}, r{_VALUE}")
        code.label(2)

    def _lower(self, lowest: int | None) -> bool:
        """Take away `lowest`. Returns whether what is left is unsigned, since it needs 32 bits."""
        code, is_wide = self.code, self.reading_bytes == 4 and lowest != 0
        if lowest is not None and not is_wide:
            code.add_constant(_VALUE, -lowest, _SETTING)
            return False
        if lowest is not None:
            code.constant(_SETTING, lowest)
        code(f"subs r{_VALUE}, r{_VALUE}, r{_SETTING}")
        if is_wide:
            code("bge 1f")
            code.constant(_VALUE, 0)
            code.label(1)
        return is_wide

    def _hold(self, top: int | None, is_unsigned: bool) -> None:
        code = self.code
        if top and not top & (top + 1) and not is_unsigned:
            code.clamp(_VALUE, 0, top.bit_length(), 2 ** (8 * self.reading_bytes), _SETTING)
            return
        if top is not None and top > 255:
            code.constant(_SETTING, top)
            top = None
        code(f"cmp r{_VALUE}, " + (f"r{_SETTING}" if top is None else f"#{top}"))
        code("bls 1f")
        if top is not None:
            code.constant(_SETTING, top)
        if not is_unsigned:
            code(f"asrs r{_VALUE}, r{_VALUE}, #31")
            code(f"bics r{_SETTING}, r{_VALUE}")
        code(f"mov r{_VALUE}, r{_SETTING}")
        code.label(1)
