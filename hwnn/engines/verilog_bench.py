"""Running the emitted Verilog under `sim/core_bench.v.j2`, in either simulator."""

import shutil
from abc import abstractmethod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hwnn import hdl, tools
from hwnn.engines.buses import BehindStreams
from hwnn.engines.hardware import Bytes, HardwareEngine, Stimulus, Trace
from hwnn.errors import VerificationError
from hwnn.hdl import emission, ports
from hwnn.text import render

BENCH = "hwnn__bench"
_TIME_BYTES = 8


class VerilogEngine(HardwareEngine):
    @abstractmethod
    def build(self, source: str, folder: Path, *, vcd: bool) -> list[str | Path]:
        """The command that runs the module `BENCH` of `source` in `folder`."""

    def simulate(self, stimulus: Stimulus) -> Trace:
        job, (neurons, values) = stimulus.job, stimulus.learnt_shape
        arguments = {
            "rows": stimulus.rows,
            "stalls": stimulus.stalls,
            "reset_after": stimulus.reset_after,
            "patience": stimulus.patience,
            "to_write": stimulus.restored.size,
            "to_read": neurons * values,
        }
        expected_seconds = stimulus.rows / self.rows_per_second(job.model, job.options)
        with TemporaryDirectory(prefix="hwnn-") as scratch:
            folder = Path(scratch)
            command = self.build(source(stimulus), folder, vcd=bool(job.vcd))
            (folder / "beats.bin").write_bytes(stimulus.beats()[:, ::-1].tobytes())
            (folder / "restored.bin").write_bytes(stimulus.restored.astype(">i4").tobytes())
            command += [f"+{name}={value}" for name, value in arguments.items()]
            tools.run(command, cwd=folder, timeout=600 + 50 * expected_seconds)
            if job.vcd:
                shutil.copyfile(folder / "wave.vcd", job.vcd)
            loaded = self._read(folder / "loaded.hex", _TIME_BYTES)
            given = self._read(folder / "given.hex", _TIME_BYTES + 4 * _result_words(stimulus))
            learnt = self._read(folder / "learnt.hex", 4)
        if (len(loaded), len(given), len(learnt)) != (stimulus.rows,) * 2 + (neurons * values,):
            raise VerificationError(
                f"in {self.name}, the core stopped with {len(loaded):,} of {stimulus.rows:,} rows "
                f"taken and {len(given):,} results given"
            )
        return Trace(
            results=given[:, : _TIME_BYTES - 1 : -1],
            loaded=loaded.view(">i8")[:, 0].astype(np.int64),
            given=given[:, :_TIME_BYTES].copy().view(">i8")[:, 0].astype(np.int64),
            learnt=learnt.view(">i4")[:, 0].astype(np.int64),
        )

    def _read(self, path: Path, size: int) -> Bytes:
        try:
            return np.frombuffer(bytes.fromhex(path.read_text("ascii")), np.uint8).reshape(-1, size)
        except ValueError:
            raise VerificationError(f"in {self.name}, the core gave an unknown (x) bit") from None


def source(stimulus: Stimulus) -> str:
    """The bench, the core as users get it, and any bus master between them."""
    model, options = stimulus.job.model, stimulus.job.options
    top = "hwnn__master" if options.bus else options.name
    master = emission.module(BehindStreams(model, options), top) if options.bus else ""
    port = ports.weight_port(model).create()
    bench = render(
        "core_bench.v.j2",
        top=top,
        name=f"{options.name}_core",
        clockless=options.bare and options.stages == 0,
        learn=options.learn,
        vcd=bool(stimulus.job.vcd),
        beats_per_row=stimulus.beats_per_row,
        beat_bits=stimulus.beat_bits,
        beat_bytes=-(-stimulus.beat_bits // 8),
        result_bits=stimulus.result.size,
        result_words=_result_words(stimulus),
        neuron_bits=len(port.neuron),
        index_bits=len(port.index),
        last_neuron=model.n_outputs - 1,
        last_index=model.layers[-1].inputs,
    )
    return bench + master + hdl.verilog(model, options)


def _result_words(stimulus: Stimulus) -> int:
    return -(-stimulus.result.size // 32)
