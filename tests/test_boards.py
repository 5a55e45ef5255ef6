"""Board files: their facts, and what a user's own file can and cannot do."""

import json
import tomllib
from dataclasses import replace
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import random_model

import hwnn
from hwnn import InputError, tools
from hwnn.board import Fpga, board_names, known_boards, load_board
from hwnn.options import Options

PLATFORMS = {
    "icebreaker": "icebreaker.ICEBreakerPlatform",
    "icestick": "icestick.ICEStickPlatform",
    "ulx3s": "ulx3s.ULX3S_85F_Platform",
    "tangnano9k": "tang_nano_9k.TangNano9kPlatform",
    "arty": "arty_a7.ArtyA7_35Platform",
}


def facts_of(name):
    return tomllib.loads((files("hwnn.boards") / f"{name}.toml").read_text("utf-8"))


def own_board(folder, **facts):
    path = folder / "my böard.toml"
    path.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in facts.items()), "utf-8")
    return path


def test_every_board_says_what_is_built_and_that_no_hardware_has_run_it():
    products = {board.name: board.product for board in known_boards()}
    assert products == {
        **dict.fromkeys(["uno", "nano", "mega"], "firmware"),
        **dict.fromkeys(["nano33ble", "pico", "esp32"], "library"),
        **dict.fromkeys(["icebreaker", "icestick", "ulx3s", "tangnano9k"], "bitstream"),
        "arty": "sources",
    }
    assert all("never on a board" in board.tested for board in known_boards())


@pytest.mark.parametrize("name", PLATFORMS)
def test_pins_and_clocks_are_those_of_amaranth_boards(name):
    module, kind = PLATFORMS[name].split(".")
    platform = getattr(import_module(f"amaranth_boards.{module}"), kind)()
    platform.add_resources(getattr(platform, "break_off_pmod", []))

    def pin(resource):
        return resource.ios[0].map_names(platform._conn_pins, resource)[0]

    board, clock = load_board(name), platform.lookup(platform.default_clk)
    uart = {signal.name: pin(signal) for signal in platform.lookup("uart").ios}
    leds = [led for (kind, _), led in platform.resources.items() if kind == "led"]
    leds = leds[-len(board.led_pins) :]
    if name != "tangnano9k":  # for which the two name the family in different ways
        part = f"{platform.device}{platform.package}{getattr(platform, 'speed', '')}".lower()
        assert board.device.removesuffix("k") in part
        assert (board.package.replace("CABGA", "BG") + board.speed).lower() in part
    assert (board.clock_pin, board.clock_hz) == (pin(clock), clock.clock.frequency)
    assert (board.rx_pin, board.tx_pin) == (uart["rx"], uart["tx"])
    assert board.led_pins == tuple(map(pin, leds))
    assert {led.ios[0].invert for led in leds} == {board.leds_active_low}


@pytest.mark.needs("arduino-builder")
@pytest.mark.parametrize("name", ["uno", "nano", "mega"])
def test_avr_boards_agree_with_the_arduino_core(name):
    shared = Path(tools.require("arduino-builder")).resolve().parents[1] / "share"
    lines = (shared / "arduino/hardware/arduino/avr/boards.txt").read_text("utf-8").splitlines()
    facts = dict(line.split("=", 1) for line in lines if "=" in line)
    board = load_board(name)
    cpu = board.fqbn.partition("cpu=")[2]

    def fact(key):
        return facts.get(f"{name}.menu.cpu.{cpu}.{key}") or facts[f"{name}.{key}"]

    assert board.chip == fact("build.mcu")
    assert f"{board.clock_hz}L" == fact("build.f_cpu")
    assert board.flash == int(fact("upload.maximum_size"))
    assert board.ram == int(fact("upload.maximum_data_size"))
    assert (board.programmer, board.upload_baud) == (
        fact("upload.protocol"),
        int(fact("upload.speed")),
    )


def test_an_own_board_is_a_path_and_can_start_from_a_known_one(tmp_path):
    board = load_board(own_board(tmp_path, based_on="icebreaker", rx_pin=4, led_pins=[]))
    assert isinstance(board, Fpga)
    assert (board.name, board.rx_pin, board.tx_pin, board.led_pins) == ("my böard", "4", "9", ())
    assert board.tested == "not tested"


def test_a_model_keeps_an_own_board_without_its_file_or_its_path(tmp_path):
    path = own_board(tmp_path, based_on="icebreaker", cells=999, pll="", fast_clock_hz=0)
    board = load_board(path)
    replace(random_model(0), fitted_for={"board": board.record}).save(tmp_path / "model.json")
    path.unlink()
    assert tmp_path.name not in (tmp_path / "model.json").read_text("utf-8")
    assert Options.for_model(hwnn.load(tmp_path / "model.json")).board == board


@pytest.mark.parametrize("board", known_boards(), ids=lambda board: board.name)
def test_a_known_board_is_recorded_by_name_until_it_is_changed(board):
    changed = replace(board, title="mine")
    assert board.record == board.name
    assert load_board(json.loads(json.dumps(changed.record))) == changed


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(max_examples=150)
@given(board=st.sampled_from(known_boards()), place=st.integers(0, 99), value=json_values)
def test_a_damaged_record_loads_or_is_refused(board, place, value):
    record = replace(board, title="mine").record
    key = [*record, "source", "based_on"][place % (len(record) + 2)]
    try:
        loaded = load_board({**record, key: value})
    except InputError as error:
        assert "--board" in str(error)
    else:
        assert type(getattr(loaded, key)) is type(getattr(board, key))


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({}, "either a chip"),
        ({"chip": "atmega328p", "clock_hz": 8_000_000}, "lacks flash, ram"),
        ({"based_on": "uno", "flahs": 3}, "'flahs'"),
        ({"based_on": "uno", "cells": 3}, "'cells'"),
        ({"based_on": "../pyproject"}, "based_on must be one of"),
        ({"based_on": "uno", "ram": "2K"}, "ram must be a whole number"),
        ({"based_on": "icestick", "rx_pin": "8"}, "pin 8 is used twice"),
        ({"based_on": "icestick", "device": "run"}, "device must be one of"),
        ({"based_on": "icestick", "clock_hz": 8_000_000}, "PLL needs"),
        ({"based_on": "icestick", "fast_clock_hz": 2_000_000}, "from 17 to 275"),
        ({"based_on": "ulx3s", "pll": "core"}, "ice40 family only"),
        ({"based_on": "ulx3s", "clock_hz": 1_000_000}, "serial link needs"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name_and_the_cause(tmp_path, facts, words):
    with pytest.raises(InputError, match=f"my böard.toml.*{words}"):
        load_board(own_board(tmp_path, **facts))


def test_unknown_boards_and_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="icebreaker"):
        load_board("icebraker")
    (tmp_path / "folder.toml").mkdir()
    (tmp_path / "large.toml").write_text("#" * 100_000)
    (tmp_path / "deep.toml").write_text("a = " + "[" * 10_000)
    for name in ("absent.toml", "folder.toml", "large.toml", "deep.toml", "nul\0.toml"):
        with pytest.raises(InputError):
            load_board(tmp_path / name)


@pytest.mark.parametrize("name", ["nano", "arty", "icebreaker"])
@pytest.mark.parametrize("text", ["-x", "a b", "a;b", "[a]", "a\n", "$a", "{a}", '"', "../a"])
def test_no_value_that_reaches_a_tool_can_hold_syntax(tmp_path, name, text):
    for key in facts_of(name).keys() - {"title", "tested"}:
        for value in (text, [text]):
            with pytest.raises(InputError):
                load_board(own_board(tmp_path, based_on=name, **{key: value}))


@settings(max_examples=150)
@given(
    name=st.sampled_from(board_names()),
    edits=st.lists(st.tuples(st.integers(0, 600), st.integers(0, 9), st.binary(max_size=4))),
)
def test_a_damaged_file_loads_or_is_refused(tmp_path, name, edits):
    content = (files("hwnn.boards") / f"{name}.toml").read_bytes()
    for start, length, replacement in edits[:2]:
        content = content[:start] + replacement + content[start + length :]
    (tmp_path / "board.toml").write_bytes(content)
    try:
        assert load_board(tmp_path / "board.toml").clock_hz >= 1_000_000
    except InputError as error:
        assert "board.toml" in str(error)
