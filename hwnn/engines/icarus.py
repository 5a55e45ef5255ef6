"""The emitted Verilog in Icarus, which alone of the simulators shows up unknown bits."""

from pathlib import Path

from hwnn import tools
from hwnn.engines.verilog_bench import BENCH, VerilogEngine


class Icarus(VerilogEngine):
    name = "icarus"
    needs = ("iverilog", "vvp")
    seconds_per_cycle = 5e-6
    seconds_per_cell = {"serial": 4e-8, "parallel": 1e-6}  # noqa: RUF012

    def build(self, source: str, folder: Path, *, vcd: bool) -> list[str | Path]:
        (folder / "bench.v").write_text(source, "utf-8")
        compiler = tools.require("iverilog")
        tools.run([compiler, "-g2005", "-s", BENCH, "-o", "bench.vvp", "bench.v"], cwd=folder)
        return [tools.require("vvp"), "-n", "bench.vvp"]
