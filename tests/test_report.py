"""The report and the notebook card."""

import base64
import html
import json
import os
import re
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support import AWKWARD_TEXT, DIGITS, random_model

import hwnn
from hwnn.options import Options

pytestmark = pytest.mark.needs("matplotlib")

HOSTILE = [
    "<script>document.title='broken'</script>",
    '"><img src=x onerror="document.title=\'broken\'">',
    "$\\frac{$ & <b>",
    "日本語",
    "W" * 300,
    *AWKWARD_TEXT[:3],
]


@pytest.fixture(scope="module")
def hostile_page(tmp_path_factory):
    import pandas as pd

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=HOSTILE[:2])
    sectors = (np.arctan2(*X.to_numpy().T) / np.pi + 1) / 2 * len(HOSTILE)
    y = np.array(HOSTILE)[sectors.astype(int)]
    model = hwnn.train(X[:300], y[:300], hidden=(6,))
    path = tmp_path_factory.mktemp("report") / "report.html"
    hwnn.report(model, path, X[300:] * 3, y[300:], name=HOSTILE[0])
    return path


def pictures(page):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)" alt="([^"]*)"', page)
    return {caption: base64.b64decode(svg) for svg, caption in found}


def test_users_text_stays_text(hostile_page):
    page = hostile_page.read_text("utf-8")
    assert "<script" not in page and "<img src=x" not in page
    assert all(label in html.unescape(page) for label in HOSTILE)
    drawn = pictures(page)
    for words in ("decision boundary", "confusion", "learning curve", "weights", "Amaranth"):
        assert any(words in caption for caption in drawn), words
    texts = {text for svg in drawn.values() for text in ElementTree.fromstring(svg).itertext()}
    assert {HOSTILE[2], HOSTILE[3]} <= texts
    assert 'id="saturated"' in page and "icebreaker" in page


@pytest.mark.needs("chromium")
def test_the_page_shows_in_a_browser_at_desktop_and_phone_widths(hostile_page, tmp_path):
    frames = "".join(
        f'<iframe width="{width}" src="{hostile_page.as_uri()}"></iframe>' for width in (1200, 360)
    )
    (tmp_path / "frames.html").write_text(
        frames
        + """<script>onload = () => document.body.textContent = JSON.stringify(
            [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
                title: page.title,
                overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
                shown: [...page.images].map(image => image.naturalWidth > 0),
            })))</script>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = ["chromium", *(f"--{flag}" for flag in flags.split())]
    line += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=300).stdout
    desktop, phone = json.loads(html.unescape(re.search(r"\[\{.*\}\]", dom)[0]))
    for seen in (desktop, phone):
        assert seen["title"] == f"{HOSTILE[0]}: hwnn report" and seen["overflow"] == 0
        assert len(seen["shown"]) >= 7 and all(seen["shown"])


def test_the_waveform_shows_the_models_own_sums():
    from hwnn.reporting.waveform import TRACES, simulate

    model, row = random_model(5, task="classify", shape=(3, 4, 3), bits=6), [40, 7, 310]
    traces = simulate(model, row, Options())
    assert traces.keys() == TRACES.keys()
    assert set(model.scores([row])[0]) <= set(traces["accumulator"])
    assert traces["i__payload"][traces["taken"] == 1].tolist() == model.readings([row])[0].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("task", hwnn.model.TASKS)
def test_every_task_has_a_report(tmp_path, task):
    model = random_model(2, task=task, shape=(4, 5, 1 if task == "regress" else 3), bits=6)
    X = np.random.default_rng(0).integers(2, size=(20, 4))
    y = model.predict(X) if task in ("classify", "regress", "associate") else None
    hwnn.report(model, tmp_path / "r.html", X, y)
    captions = " ".join(pictures((tmp_path / "r.html").read_text("utf-8")))
    assert {"regress": "Residuals", "anomaly": "Anomaly"}.get(task, "weights") in captions


@pytest.mark.slow
def test_the_command_scores_the_given_rows(command, tmp_path, digits_file):
    command("report", digits_file, DIGITS, "-o", "r.html")
    assert "the 1,797 rows given" in (tmp_path / "r.html").read_text("utf-8")


def test_a_model_shows_itself_in_a_notebook():
    model = random_model(0, task="classify", shape=(3, 2))
    card = replace(model, labels=HOSTILE[:2])._repr_html_()
    assert "<table>" in card and "&lt;script&gt;" in card and "<script>" not in card
