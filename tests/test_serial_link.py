"""The real host client, through a pseudo-terminal, against simulated boards."""

import binascii
import struct
import time
from dataclasses import replace

import numpy as np
import pytest
from boards_support import (
    lively_classifier,
    needs_avr,
    needs_verilator,
    plugged_in,
    simavr_bridge,
    simulated_fpga,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_exact, probe_job, random_model

from hwnn import InputError, deploy, tools
from hwnn.board import load_board
from hwnn.deploy import protocol
from hwnn.deploy.bitstream import top_verilog
from hwnn.deploy.port import Port
from hwnn.deploy.vectors import result_words
from hwnn.errors import ToolError, VerificationError
from hwnn.model import TASKS
from hwnn.options import Options

pytestmark = pytest.mark.needs("pyserial")

MODEL = lively_classifier(6, 5, 4)


def fpga_command(folder, model, board="icebreaker", **options):
    board = load_board(board)
    (folder / "top.v").write_text(top_verilog(model, Options(board=board, **options), board))
    return simulated_fpga(folder, ["top.v"], "net_top", board.clock_hz)


def avr_command(folder, model, board="uno", idle_ms=50):
    image = deploy.build(model, folder, board=board).main
    return [simavr_bridge(), load_board(board).chip, image, str(idle_ms)]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(avr_command, marks=needs_avr, id="uno"),
        pytest.param(fpga_command, marks=needs_verilator, id="fpga"),
    ],
)
def board(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("board"), MODEL)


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
    identity = b"hwn1" + struct.pack("<I", MODEL.fingerprint)
    identity = on_the_wire(identity + struct.pack("<I", binascii.crc32(identity)))
    for damaged in (
        flipped,
        request[:-2] + b"\x7e",
        *(request[:-1] + b + b"\x7e" for b in (b"\0", b"\x7d")),
    ):
        said = tools.run(board, stdin=damaged).stdout
        assert said in (identity, identity * 2)


@pytest.mark.parametrize("shape", [(6, 5, 4), (3, 2)])
def test_a_board_with_a_different_model_is_refused(board, shape):
    other = random_model(6, task="classify", shape=shape, bits=8)
    with plugged_in(board) as cable, pytest.raises(VerificationError, match="different model"):
        Port(cable.device).run(probe_job(other))


def test_a_board_recovers_from_noise_and_half_a_request(board):
    noise = np.random.default_rng(0).choice([0x7E, 0x7D, 0, 255, 0x5E, 9], 300).tolist()
    with plugged_in(board) as cable:
        port = Port(cable.device)
        assert_exact(port, MODEL, 2)
        with open(cable.device, "wb", buffering=0) as line:  # noqa: PTH123
            line.write(bytes(noise) + documented_exchange(MODEL, [1] * 6)[1][:6])
        assert_exact(port, MODEL, 6)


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


def test_a_cut_cable_ends_in_a_message_and_a_mended_one_works(board):
    with plugged_in(board) as cable:
        port = Port(cable.device, patience=0.3)
        assert_exact(port, MODEL, 2)
        cable.rate = 1
        with pytest.raises(ToolError, match="no sound answer"):
            port.run(probe_job(MODEL))
        cable.rate = 0
        assert_exact(Port(cable.device), MODEL, 2)


def test_a_silent_or_missing_device(tmp_path):
    start = time.monotonic()
    with plugged_in(["cat"]) as cable, pytest.raises(ToolError, match="no hwnn board answers"):
        Port(cable.device, patience=0.2).run(probe_job(MODEL))
    assert time.monotonic() - start < 10
    with pytest.raises(InputError, match="cannot open"):
        Port(str(tmp_path / "absent")).run(probe_job(MODEL))
    with pytest.raises(InputError, match="--learn"):
        Port(str(tmp_path / "absent")).run(probe_job(MODEL, learn=True))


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
        ("cluster", "arty", {"arch": "parallel", "stages": 0}),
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
