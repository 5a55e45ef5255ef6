"""Every example in the manual runs, in order, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest
from support import ROOT

import hwnn
from hwnn.cli import command_line

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", page.read_text("utf-8"))
    return [(language, text) for language, text in found if language in languages]


def pages_with(*languages):
    return [pytest.param(page, id=page.stem) for page in PAGES if blocks(page, *languages)]


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with("python", "sh"))
def test_the_examples_run(page, command, tmp_path, digits_file):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(digits_file, tmp_path)
    names = {"__name__": "__main__"}
    for language, text in blocks(page, "python", "sh"):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for line in text.replace("\\\n", "").splitlines():
            # This suite runs in the environment that the README's `pip` commands made.
            for part in line.split(" && "):
                match shlex.split(part, comments=True):
                    case ["hwnn", *arguments]:
                        command(*arguments)
                    case ["python", *arguments]:
                        subprocess.run([sys.executable, *arguments], check=True)
                    case other:
                        assert other[:1] in ([], ["pip"], ["pytest"]), f"cannot run {line}"


def test_the_model_in_the_format_page_opens(tmp_path):
    (tmp_path / "m.json").write_text(blocks(ROOT / "docs/model-format.md", "json")[0][1])
    assert hwnn.load(tmp_path / "m.json").predict([[0, 1], [1, 1]]).tolist() == [0, 1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_references_name_every_option_and_function():
    commands = (ROOT / "docs/commands.md").read_text("utf-8")
    for name, each in command_line.commands.items():
        options = [option.opts[0] for option in each.params if isinstance(option, click.Option)]
        for word in (f"hwnn {name}", *options):
            assert re.search(rf"{word}(?![\w-])", commands), word
    api = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in hwnn.__all__ if name not in api] == []
