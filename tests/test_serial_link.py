"""The real host client, through a pseudo-terminal, against simulated boards."""

import binascii
import struct
from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator
from boards_support import (
    Cable,
    documented_exchange,
    lively_classifier,
    needs_avr,
    needs_verilator,
    on_the_wire,
    plugged_in,
    scripted_board,
    simavr_bridge,
    simulated_fpga,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_exact, models, probe_job, random_model, seeds

from hwnn import InputError, deploy, hdl, tools
from hwnn.board import load_board
from hwnn.deploy import protocol
from hwnn.deploy.bitstream import top_verilog
from hwnn.deploy.link import Exchange
from hwnn.deploy.pll import Pll
from hwnn.deploy.port import Port
from hwnn.errors import ToolError, VerificationError
from hwnn.model import TASKS
from hwnn.options import Options

pytestmark = pytest.mark.needs("pyserial")

MODEL = lively_classifier(6, 5, 4)
HEADER = b"hwn1" + struct.pack("<I", MODEL.fingerprint)
IDENTITY = on_the_wire(HEADER + struct.pack("<I", binascii.crc32(HEADER)))
PLL_48 = Pll.at_most(48e6, input_hz=12_000_000)
# A PLL that passes its input on, which the bridge then drives at the PLL's rate.
PLL = """
module SB_PLL40_PAD #(parameter FEEDBACK_PATH = "", DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0)
  (input PACKAGEPIN, RESETB, BYPASS, output PLLOUTGLOBAL, LOCK);
  assign PLLOUTGLOBAL = PACKAGEPIN;
  assign LOCK = RESETB && !BYPASS;
endmodule
"""


def fpga_command(folder, model, board="icebreaker", pll=None, **options):
    board = load_board(board)
    verilog = top_verilog(model, Options(board=board, **options), board, pll)
    (folder / "top.v").write_text(verilog + PLL)
    return simulated_fpga(folder, ["top.v"], "net_top", pll.output_hz if pll else board.clock_hz)


def avr_command(folder, model, board="uno", idle_ms=50):
    image = deploy.build(model, folder, board=board).main
    return [simavr_bridge(), load_board(board).chip, image, str(idle_ms)]


@pytest.fixture(scope="module")
def uno(tmp_path_factory):
    return avr_command(tmp_path_factory.mktemp("uno"), MODEL)


@pytest.fixture(scope="module")
def fpga(tmp_path_factory):
    return fpga_command(tmp_path_factory.mktemp("fpga"), MODEL)


@pytest.fixture(
    params=[
        pytest.param("uno", marks=needs_avr),
        pytest.param("fpga", marks=[needs_verilator, pytest.mark.slow]),
    ]
)
def board(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("arch", ["serial", "parallel"])
@settings(max_examples=3)
@given(model=models(shape=(3, 2), density=1))
def test_the_gateware_gives_the_documented_reply_for_any_model(arch, model):
    # Two of the readings would wrap to the far end of a narrow range.
    _, request, reply = documented_exchange(model, [2**14, -(2**14) - 1, model.inputs[2].hi // 2])
    options, heard = Options(arch=arch), bytearray()
    link = Exchange(model, options, hdl.core(model, options))

    async def host(context):
        for byte in request:
            context.set(link.i.payload, byte)
            for valid, cycles in ((0, 2), (1, 1), (0, 28)):
                context.set(link.i.valid, valid)
                await context.tick().repeat(cycles)

    async def cable(context):
        context.set(link.o.ready, 1)
        async for *_, valid, byte in context.tick().sample(link.o.valid, link.o.payload):
            heard.extend([byte] * valid)

    simulator = Simulator(link)
    simulator.add_clock(1e-6)
    simulator.add_testbench(host)
    simulator.add_testbench(cable, background=True)
    simulator.run_until(1e-6 * (31 * len(request) + 170 * len(reply)))
    assert heard == reply


def test_answers_are_exact(board):
    with plugged_in(board) as cable:
        assert_exact(Port(cable.device), MODEL, 30)


def test_answers_are_exact_with_bytes_dropped_and_corrupted(board):
    with plugged_in(board, rate=0.015) as cable:
        assert_exact(Port(cable.device), MODEL, 25)
    assert cable.faults > 20


def test_the_bytes_are_those_of_the_docs(board):
    _, request, reply = documented_exchange(MODEL, [0x7E7D, 0x7D, -1, 0x5E7D, 0x207E, 0])
    assert tools.run(board, stdin=request).stdout.endswith(reply)


def test_a_board_gives_no_result_for_a_damaged_request(board):
    _, request, _ = documented_exchange(MODEL, [1, 2, 3, 4, 5, 6])
    flipped = request[:3] + b"\x10" + request[4:]
    for damaged in (
        flipped,
        request[:-2] + b"\x7e",
        *(request[:-1] + b + b"\x7e" for b in (b"\0", b"\x7d")),
    ):
        said = tools.run(board, stdin=damaged).stdout
        assert said in (IDENTITY, IDENTITY * 2)


@pytest.mark.parametrize("shape", [(6, 5, 4), (3, 2)])
def test_a_board_with_a_different_model_is_refused(board, shape):
    other = random_model(6, task="classify", shape=shape, bits=8)
    with plugged_in(board) as cable, pytest.raises(VerificationError, match="different model"):
        Port(cable.device).run(probe_job(other))


@settings(max_examples=12)
@given(seed=seeds)
def test_a_board_answers_only_sound_requests_among_damaged_ones(board, seed):
    rng, cable = np.random.default_rng(seed), Cable(rate=0.08, seed=seed)
    exchanges = [
        documented_exchange(MODEL, row) for row in rng.integers(-500, 900, (6, 6)).tolist()
    ]
    pause = b"\x7e" * 40  # empty frames, while the board replies
    damaged = b"".join(cable.carry(request) + pause for _, request, _ in exchanges[:-1])
    said = tools.run(board, stdin=damaged + exchanges[-1][1]).stdout
    assert said.endswith(exchanges[-1][2])
    sound = {reply[1:-1] for _, request, reply in exchanges if request[1:-1] in damaged}
    assert set(said.split(b"\x7e")) <= {b"", IDENTITY[1:-1], exchanges[-1][2][1:-1], *sound}


def test_a_board_recovers_from_noise_and_half_a_request(board):
    noise = np.random.default_rng(0).choice([0x7E, 0x7D, 0, 255, 0x5E, 9], 300).tolist()
    with plugged_in(board) as cable:
        port = Port(cable.device)
        assert_exact(port, MODEL, 2)
        with open(cable.device, "wb", buffering=0) as line:  # noqa: PTH123
            line.write(bytes(noise) + documented_exchange(MODEL, [1] * 6)[1][:6])
        assert_exact(port, MODEL, 6)


@pytest.mark.slow
def test_the_leds_show_the_class(board):
    job = probe_job(MODEL, 60)
    answers = MODEL.run(job.codes).answers
    row = int(answers.argmax())
    assert answers[row] >= 2
    request = documented_exchange(MODEL, job.readings[row].tolist())[1]
    if "Vtop" in str(board[0]):
        assert tools.run(board, stdin=request).stderr.split() == [b"0", b"%d" % answers[row]]
    else:
        period = 256 * (2 * answers[row] + 6)
        changes = tools.run([*board[:3], *[str(period)] * 2], stdin=request).stderr.splitlines()
        assert sum(change.startswith(b"1") for change in changes) == answers[row]


@pytest.mark.slow
def test_the_host_waits_out_a_boot_loader(board):
    with plugged_in(["sh", "-c", 'sleep 1.6; exec "$@"', "sh", *board], deaf=1.6) as cable:
        assert_exact(Port(cable.device), MODEL, 3)


@pytest.mark.slow
@needs_verilator
@pytest.mark.parametrize("skew", [0.975, 1.025])
def test_the_fpga_bears_a_baud_rate_that_is_a_little_out(fpga, skew):
    _, request, reply = documented_exchange(MODEL, [0x5555, 0, -1, 0x7E, 1, -32768])
    assert tools.run([fpga[0], str(float(fpga[1]) * skew), fpga[2]], stdin=request).stdout == reply


@pytest.mark.slow
@needs_verilator
def test_repeats_do_not_pile_up_on_a_slow_link(fpga):
    with plugged_in([*fpga, "20000"]) as cable:
        assert_exact(Port(cable.device), MODEL, 5)


def test_predict_and_verify_use_a_port(board, command, tmp_path):
    MODEL.save(tmp_path / "net.json")
    rows = "\n".join(",".join(map(str, row)) for row in probe_job(MODEL, 8).readings.tolist())
    (tmp_path / "rows.csv").write_text(",".join(MODEL.input_names) + "\n" + rows)
    ask = ["predict", "net.json", "rows.csv", "--scores"]
    with plugged_in(board) as cable:
        assert command(*ask, "--port", cable.device).out == command(*ask).out
        assert "port" in command("verify", "net.json", "--port", cable.device).out
        replace(MODEL, labels=list("abcd")).save(tmp_path / "net.json")
        refused = command(*ask, "--port", cable.device, status=1)
    assert (refused.out, "different model" in " ".join(refused.err.split())) == ("", True)


def test_a_cut_cable_ends_in_a_message_and_a_mended_one_works(board):
    with plugged_in(board) as cable:
        port = Port(cable.device)
        assert_exact(port, MODEL, 2)
        cable.rate, port.patience = 1, 0.3
        with pytest.raises(ToolError, match="no sound answer"):
            port.run(probe_job(MODEL))
        cable.rate = 0
        assert_exact(Port(cable.device), MODEL, 2)


@pytest.mark.needs("cat")
def test_a_silent_or_missing_device(tmp_path):
    with plugged_in(["cat"]) as cable, pytest.raises(ToolError, match="no hwnn board answers"):
        Port(cable.device, patience=0.2).run(probe_job(MODEL))
    with pytest.raises(InputError, match="cannot open"):
        Port(str(tmp_path / "absent")).run(probe_job(MODEL))
    with pytest.raises(InputError, match="--learn"):
        Port(str(tmp_path / "absent")).run(probe_job(MODEL, learn=True))


def test_an_unplugged_board_is_reported(board):
    with plugged_in(board) as cable:
        port = Port(cable.device)
        assert_exact(port, MODEL, 2)
    with pytest.raises(ToolError, match=r"lost .*check its cable"):
        port.run(probe_job(MODEL))


def test_the_host_takes_no_wrong_answer_from_a_board_that_misbehaves():
    """Before each right reply come stale ones, cut ones, ones of a wrong length, and noise."""
    job, rng = probe_job(MODEL, 40), np.random.default_rng(0)
    exchanges = [documented_exchange(MODEL, row) for row in job.readings.tolist()]
    script = {protocol.GREETING[1:-1]: b"rst:0x1 (POWERON_RESET)\r\n" + IDENTITY}
    for readings, request, reply in exchanges:
        faults = [IDENTITY, request, rng.bytes(200), reply[: rng.integers(len(reply) - 1)]]
        faults += [exchanges[n][2] for n in rng.integers(len(exchanges), size=3)]
        for body in (HEADER + bytes(16), HEADER + bytes(24), b"hwn2" + HEADER[4:] + bytes(20)):
            faults.append(on_the_wire(body + struct.pack("<I", binascii.crc32(readings + body))))
        script[request[1:-1]] = b"".join(faults[n] for n in rng.permutation(len(faults))) + reply
    with scripted_board(script) as device:
        assert_exact(Port(device), MODEL, 40)


@settings(max_examples=200)
@given(
    row=st.lists(st.integers(-300, 300), min_size=6, max_size=6),
    edits=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 4), st.binary(max_size=4))),
)
def test_the_host_takes_no_damaged_reply_and_none_to_another_row(row, edits):
    readings, _, reply = documented_exchange(MODEL, row)
    sound = protocol.read_reply(reply[1:-1], readings)
    assert sound.fingerprint == MODEL.fingerprint
    assert protocol.read_reply(reply[1:-1], bytes([readings[0] ^ 1]) + readings[1:]) is None
    for start, length, replacement in edits:
        reply = reply[:start] + replacement + reply[start + length :]
    assert all(protocol.read_reply(f, readings) in (None, sound) for f in reply.split(b"\x7e"))


@pytest.mark.slow
@needs_verilator
@pytest.mark.parametrize(
    ("task", "board", "options"),
    [
        ("anomaly", "ulx3s", {"lanes": 3}),
        ("regress", "tangnano9k", {"arch": "parallel"}),
        ("recall", "icestick", {"arch": "parallel", "stages": 1}),
        ("cluster", "arty", {}),
        ("associate", "icebreaker", {"arch": "parallel", "stages": 0, "pll": PLL_48}),
    ],
)
def test_other_tasks_and_cores_on_an_fpga(tmp_path, task, board, options):
    model = random_model(11, task=task)
    with plugged_in(fpga_command(tmp_path, model, board, **options), rate=0.003) as cable:
        assert_exact(Port(cable.device), model, 8)


@pytest.mark.slow
@needs_avr
@pytest.mark.parametrize(
    ("task", "board"), list(zip(TASKS, ["mega", "nano", "uno"] * 2, strict=True))
)
def test_other_tasks_on_each_avr(tmp_path, task, board):
    model = random_model(11, task=task)
    if task == "regress":
        wide = replace(
            model.inputs[0], lo=model.inputs[0].lo + 10**6, hi=model.inputs[0].hi + 10**6
        )
        model = replace(model, inputs=[wide, *model.inputs[1:]])
    with plugged_in(avr_command(tmp_path, model, board), rate=0.003) as cable:
        assert_exact(Port(cable.device), model, 8)
