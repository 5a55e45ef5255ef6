"""The main job after training: every source file for a model, verified and then written."""

from dataclasses import asdict
from pathlib import Path

from hwnn import deploy, reporting, summary, tools
from hwnn.data import Dataset
from hwnn.errors import warn
from hwnn.exporting import source_files
from hwnn.files import write_folder
from hwnn.model import Model
from hwnn.options import Options
from hwnn.verification import verify

SAMPLE_ROWS = 2_000
SECONDS_PER_ENGINE = 1.5


def make(model: Model, dataset: Dataset, folder: Path, *, name: str) -> summary.Facts:
    options = Options.for_model(model, name=name)
    sample = dataset.sample(SAMPLE_ROWS)
    verification = verify(model, sample.X, name=name, seconds=SECONDS_PER_ENGINE)

    places = {"model": f"{options.name}.json", "arduino": "arduino", "verilog": "verilog"}
    content = model.to_json().encode()
    files: dict[str, str | bytes] = {places["model"]: content}
    for to in ("arduino", "verilog"):
        files |= {f"{to}/{path}": text for path, text in source_files(model, to, options).items()}
    if tools.find("matplotlib"):
        places["report"] = "report.html"
        files["report.html"] = reporting.html(model, dataset, name=name, trained_on=True)
    saved = folder / places["model"]
    changed = saved.is_file() and saved.read_bytes() != content
    write_folder(folder, files, renew=f"arduino/{options.name}")

    # After the writing, so that a failed build cannot lose the model.
    built = None
    if options.board and not deploy.missing_tools(options.board):
        built = deploy.build(model, folder / "board", name=name).facts()
        places["board"] = "board"
    elif changed and any((folder / "board").glob(f"{options.name}.*")):
        warn(
            f"{folder / 'board'} still holds the earlier model; run hwnn build before you flash it"
        )

    return {
        **summary.about(model),
        "c": [summary.header_cost(model, options, model.encode(sample.X))],
        "verilog": [summary.core_cost(model, options)],
        "agreed": verification.agreed,
        **asdict(verification),
        "built": built,
        "name": options.name,
        "files": {what: folder / place for what, place in places.items()},
    }
