"""Simulated boards behind a pseudo-terminal, over a cable that can damage bytes."""

import atexit
import binascii
import os
import random
import select
import struct
import subprocess
import sys
import threading
import time
import tty
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from hwnn import Input, Layer, Model, tools
from hwnn.deploy import protocol
from hwnn.deploy.vectors import result_words

HERE = Path(__file__).parent
_SCRATCH = TemporaryDirectory()
atexit.register(_SCRATCH.cleanup)

needs_avr = pytest.mark.needs("arduino-builder", "avr-gcc", "simavr", "cc")
needs_verilator = pytest.mark.needs("verilator", "c++", "make")


def lively_classifier(*shape):
    """Dense and 8 bits wide, with answers that vary from row to row."""
    rng = np.random.default_rng(0)
    inputs = [Input(f"x{n}", -100 * n, 1023 - 100 * n, 2) for n in range(shape[0])]
    layers = []
    for given, neurons in pairwise(shape):
        weights = rng.integers(-128, 128, (neurons, given))
        bias = -weights.sum(axis=1) * 128
        last = len(layers) == len(shape) - 2
        layers.append(Layer(weights, bias) if last else Layer(weights, bias + 2**14, 7, 255))
    return Model(inputs=inputs, layers=layers)


def on_the_wire(content):
    """Framing as the docs describe it, written apart from the host's."""
    escaped = b"".join(bytes([0x7D, b ^ 0x20] if b in (0x7D, 0x7E) else [b]) for b in content)
    return b"\x7e" + escaped + b"\x7e"


def documented_exchange(model, row):
    readings = struct.pack(f"<{len(row)}{'h' if model.reading_bits == 16 else 'i'}", *row)
    words = result_words(model.run(model.encoder.codes_of_readings(np.array([row]))))[0]
    body = b"hwn1" + struct.pack(f"<I{len(words)}i", model.fingerprint, *words)
    request = on_the_wire(readings + struct.pack("<I", binascii.crc32(readings)))
    return readings, request, on_the_wire(body + struct.pack("<I", binascii.crc32(readings + body)))


@dataclass
class Cable:
    """Drops, changes or adds a byte at `rate`, and passes nothing to the board for `deaf` s."""

    rate: float = 0
    deaf: float = 0
    seed: int = 0
    faults: int = 0
    device: str = ""

    def __post_init__(self):
        self.random = random.Random(self.seed)

    def carry(self, content):
        carried = bytearray()
        for byte in content:
            if self.random.random() >= self.rate:
                carried.append(byte)
                continue
            self.faults += 1
            flipped = byte ^ 1 << self.random.randrange(8)
            specials = [[protocol.FLAG], [protocol.ESCAPE], [byte, byte]]
            carried.extend(self.random.choice([[], [], [flipped], [flipped], *specials]))
        return bytes(carried)


@contextmanager
def plugged_in(command, **faults):
    """Run a program that speaks on its standard streams, and yield the `Cable` that leads to it."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    cable = Cable(device=os.ttyname(theirs), **faults)
    unplugged = threading.Event()

    def relay():
        hears_from = time.monotonic() + cable.deaf
        while not unplugged.is_set():
            for source in select.select([ours, board.stdout], [], [], 0.02)[0]:
                if source is board.stdout:
                    os.write(ours, cable.carry(source.read(4096)))
                elif (content := os.read(ours, 4096)) and time.monotonic() >= hears_from:
                    board.stdin.write(cable.carry(content))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **pipes) as board:
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield cable
        finally:
            unplugged.set()
            thread.join()
            board.kill()
            os.close(ours)
            os.close(theirs)


@contextmanager
def scripted_board(replies):
    """Yield a device that answers each frame among the keys of `replies` with its bytes."""
    program = (
        f"import os\nreplies, rest = {replies!r}, b''\n"
        "while arrived := os.read(0, 4096):\n"
        "    *frames, rest = (rest + arrived).split(b'~')\n"
        "    os.write(1, b''.join(replies.get(frame, b'') for frame in frames))\n"
    )
    with plugged_in([sys.executable, "-c", program]) as cable:
        yield cable.device


def simulated_fpga(folder, sources, top, clock_hz, *flags, idle_cycles=20_000):
    """The command that runs Verilog `sources` in Verilator, driven only through their pins."""
    build = ["--cc", "--exe", "--build", "--prefix", "Vtop", "--top-module", top, "--Mdir", "fpga"]
    build += ["-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-timing"]
    build += ["-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"]
    bridge = HERE / "uart_bridge.cpp"
    tools.run([tools.require("verilator"), *build, *flags, *sources, bridge], cwd=folder)
    return [folder / "fpga" / "Vtop", str(clock_hz / protocol.BAUD), str(idle_cycles)]


@cache
def simavr_bridge():
    program = Path(_SCRATCH.name, "simavr_bridge")
    tools.run([tools.require("cc"), "-O1", HERE / "simavr_bridge.c", "-lsimavr", "-o", program])
    return program
