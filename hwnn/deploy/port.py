"""A real board on a serial port, as an engine."""

import math
import time
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from hwnn import tools
from hwnn.deploy import protocol
from hwnn.deploy.protocol import BYTE_SECONDS, FLAG, Reply
from hwnn.engines.base import Engine, Job, Result
from hwnn.errors import InputError, ToolError, VerificationError
from hwnn.model import Ints, Model, Outcome
from hwnn.options import Options
from hwnn.progress import progress

# Opening its port resets an Arduino, whose boot loader stays for as long as bytes keep coming.
_BOOT_SECONDS = 2.5
_REPLY_SECONDS = 0.25
# Longer than the 16 ms for which a USB bridge may hold bytes back.
_QUIET_SECONDS = 0.03
_TRIES_IN_A_RUN = 4
_SECONDS_PER_WEIGHT = 10e-6  # a slow kernel on an Uno


class Port(Engine):
    """It asks again after any damage, and gives up after `patience` seconds with no answer."""

    name = "port"
    language = "board"
    needs = ("pyserial",)

    def __init__(self, device: str, *, patience: float = 10) -> None:
        self._device, self.patience = str(device), patience
        self._line: Any = None
        self._unread = b""
        self._round_trip = self._timeout = self._heard = 0.0

    def rows_per_second(self, model: Model, options: Options) -> float:
        return 1 / (_wire_seconds(model) + _QUIET_SECONDS)

    def run(self, job: Job) -> Result:
        protocol.check_options(job.options, "--port")
        model = job.model
        rows = job.readings.astype(f"<i{model.reading_bits // 8}")
        words = np.zeros((len(rows), protocol.word_count(model)), np.int64)
        serial = tools.module("pyserial")
        try:
            if self._line is None:
                self._open(serial, model)
            with progress(f"Asking {self._device}", len(rows)) as advance:
                for number, row in enumerate(rows):
                    words[number] = self._ask(model, row.tobytes())
                    advance(1)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise ToolError(f"lost {self._device}: {error}; check its cable") from None
            raise
        return Result(outcome=_outcome(model, words))

    def close(self) -> None:
        """The port stays open between jobs, since opening it resets an Arduino."""
        if self._line is not None:
            self._line.close()
        self._line, self._unread = None, b""

    def _open(self, serial: Any, model: Model) -> None:
        try:
            self._line = serial.Serial(
                self._device,
                protocol.BAUD,
                timeout=_QUIET_SECONDS / 3,
                write_timeout=self.patience,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {self._device}: {getattr(error, 'strerror', None) or error}; check "
                "--port, close any serial monitor, and on Linux join the dialout group"
            ) from None
        weights = sum(layer.weights.size for layer in model.layers) * max(model.max_steps, 1)
        self._expect(_wire_seconds(model) + weights * _SECONDS_PER_WEIGHT)
        silence, give_up = _BOOT_SECONDS, time.monotonic() + self.patience
        while time.monotonic() < give_up:
            self._line.write(protocol.GREETING)
            for frame in self._frames(silence, give_up):
                if self._reply(model, frame, b""):
                    return
            silence = 4 * _REPLY_SECONDS
        raise ToolError(
            f"no hwnn board answers on {self._device}; check --port (an iCEBreaker or a Tang Nano "
            "is the second of its two ports), and program it with hwnn build --flash"
        )

    def _ask(self, model: Model, readings: bytes) -> tuple[int, ...]:
        """A board is deaf while it replies, so repeats that queue up could all be lost.

        Every few tries, this therefore waits until the line has been silent for a whole timeout.
        """
        request = protocol.request(readings)
        give_up = time.monotonic() + self.patience + 3 * self._round_trip
        for turn in cycle(range(_TRIES_IN_A_RUN)):
            if (sent := time.monotonic()) > give_up:
                break
            self._line.write(request)
            due = sent + self._round_trip if turn < _TRIES_IN_A_RUN - 1 else math.inf
            for frame in self._frames(self._timeout, give_up, due):
                reply = self._reply(model, frame, readings)
                if reply and len(reply.words) == protocol.word_count(model):
                    if turn == 0:  # or else it may answer an earlier try
                        self._expect(time.monotonic() - sent)
                    return reply.words
            if self._heard < sent and self._timeout < self.patience / 4:
                self._timeout *= 2
        raise ToolError(
            f"{self._device} gave no sound answer in {self.patience:g} s; "
            "check its cable and power, and try again"
        )

    def _expect(self, round_trip: float) -> None:
        self._round_trip, self._timeout = round_trip, _REPLY_SECONDS + 2 * round_trip

    def _frames(self, silence: float, give_up: float, due: float = math.inf) -> Iterator[bytes]:
        """Frames until a `silence`. After a frame and the time `due`, a short one is enough."""
        start, framed = time.monotonic(), False
        while (now := time.monotonic()) < give_up:
            if arrived := self._line.read(self._line.in_waiting or 1):
                self._heard = time.monotonic()
                *frames, rest = (self._unread + arrived).split(bytes([FLAG]))
                self._unread = rest[-protocol.MOST_REPLY_BYTES :]
                framed |= any(frames)
                yield from filter(None, frames)
            elif now > max(start, self._heard) + silence or (
                framed and now > max(due, self._heard) + _QUIET_SECONDS
            ):
                return

    def _reply(self, model: Model, frame: bytes, readings: bytes) -> Reply | None:
        reply = protocol.read_reply(frame, readings)
        if reply and reply.fingerprint != model.fingerprint:
            raise VerificationError(
                f"the board on {self._device} holds a different model ({reply.fingerprint:08x}, "
                f"not {model.fingerprint:08x}); program it with hwnn build --flash"
            )
        return reply


def _wire_seconds(model: Model) -> float:
    return protocol.exchange_bytes(model) * BYTE_SECONDS


def _outcome(model: Model, words: Ints) -> Outcome:
    return Outcome(words[:, : model.n_outputs], *words[:, model.n_outputs :].T)
