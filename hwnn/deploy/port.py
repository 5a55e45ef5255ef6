"""A real board on a serial port, as an engine."""

import time
from collections.abc import Iterator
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
_SECONDS_PER_WEIGHT = 10e-6  # a slow kernel on an Uno


class Port(Engine):
    """It asks again after any damage, and gives up after `patience` seconds with no answer."""

    name = "port"
    language = "board"
    needs = ("pyserial",)

    def __init__(self, device: str, *, patience: float = 10) -> None:
        self._device, self._patience = str(device), patience
        self._line: Any = None
        self._unread = b""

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
                write_timeout=self._patience,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {self._device}: {getattr(error, 'strerror', None) or error}; check "
                "--port, close any serial monitor, and on Linux join the dialout group"
            ) from None
        wait, give_up = _BOOT_SECONDS, time.monotonic() + self._patience
        while time.monotonic() < give_up:
            self._line.write(protocol.GREETING)
            for _ in self._replies(model, b"", wait, hasty=False):
                return
            wait = _REPLY_SECONDS
        raise ToolError(
            f"no hwnn board answers on {self._device}; check --port (an iCEBreaker or a Tang Nano "
            "is the second of its two ports), and program it with hwnn build --flash"
        )

    def _ask(self, model: Model, readings: bytes) -> tuple[int, ...]:
        request = protocol.request(readings)
        weights = sum(layer.weights.size for layer in model.layers) * max(model.max_steps, 1)
        wait = _REPLY_SECONDS + 2 * _wire_seconds(model) + weights * _SECONDS_PER_WEIGHT
        give_up = time.monotonic() + self._patience + 3 * wait
        while time.monotonic() < give_up:
            self._line.write(request)
            sending = len(request) * BYTE_SECONDS
            for reply in self._replies(model, readings, wait, hasty=True, sending=sending):
                if len(reply.words) == protocol.word_count(model):
                    return reply.words
        raise ToolError(
            f"{self._device} gave no sound answer in {self._patience:g} s; "
            "check its cable and power, and try again"
        )

    def _replies(
        self, model: Model, readings: bytes, wait: float, *, hasty: bool, sending: float = 0
    ) -> Iterator[Reply]:
        """Sound replies for `wait` seconds, or if `hasty`, until a frame is followed by silence.

        A board does not listen while it replies, so asking again any sooner could fail for ever.
        """
        start = heard = time.monotonic()
        framed = False
        while (now := time.monotonic()) < start + wait:
            if hasty and framed and now > max(heard, start + sending) + _QUIET_SECONDS:
                return
            arrived = self._line.read(self._line.in_waiting or 1)
            if not arrived:
                continue
            heard = time.monotonic()
            *frames, self._unread = (self._unread + arrived).split(bytes([FLAG]))
            self._unread = self._unread[-protocol.MOST_REPLY_BYTES :]
            for frame in filter(None, frames):
                framed = True
                if reply := protocol.read_reply(frame, readings):
                    self._check_identity(model, reply)
                    yield reply

    def _check_identity(self, model: Model, reply: Reply) -> None:
        if reply.fingerprint != model.fingerprint:
            raise VerificationError(
                f"the board on {self._device} holds a different model ({reply.fingerprint:08x}, "
                f"not {model.fingerprint:08x}); program it with hwnn build --flash"
            )


def _wire_seconds(model: Model) -> float:
    return protocol.exchange_bytes(model) * BYTE_SECONDS


def _outcome(model: Model, words: Ints) -> Outcome:
    return Outcome(words[:, : model.n_outputs], *words[:, model.n_outputs :].T)
