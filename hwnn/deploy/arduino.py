"""A model as an Arduino library, in the 1.5 format, which PlatformIO reads too."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from hwnn import c
from hwnn.deploy import protocol
from hwnn.deploy.vectors import result_words, sample_readings
from hwnn.files import Files
from hwnn.model import Model
from hwnn.options import Options
from hwnn.text import render

SERVER = "SerialServer"
_SELF_TEST_ROWS = 8
# The self-test must fit beside a model that fills the flash.
_SELF_TEST_BYTES = 512


def library(model: Model, options: Options) -> Files:
    """The folder `<name>/`, and the same again as `<name>.zip` for the IDE to install."""
    name = options.name
    values = {"model": model, "net": name, "NET": name.upper(), "protocol": protocol}
    examples = {
        "SelfTest": render("sketch_self_test.ino.j2", **values, **_self_test(model)),
        SERVER: render("sketch_server.ino.j2", **values),
        "AnalogPins": render("sketch_analog.ino.j2", **values),
    }
    if model.window > 1:
        examples["LiveStream"] = render("sketch_stream.ino.j2", **values)
    if options.learn:
        examples["Learn"] = render("sketch_learn.ino.j2", **values)
    contents = {
        f"src/{name}.h": c.header(model, options),
        "library.properties": render("library.properties.j2", **values),
        "library.json": render("library.json.j2", **values),
        **{f"examples/{title}/{title}.ino": sketch for title, sketch in examples.items()},
    }
    folder = {f"{name}/{path}": text for path, text in contents.items()}
    return {**folder, f"{name}.zip": _zipped(folder)}


def _self_test(model: Model) -> dict[str, object]:
    """Rows that run through one list of readings, which starts again if a row is longer."""
    most = _SELF_TEST_BYTES * 8 // model.reading_bits
    rows = sample_readings(model, min(max(most // model.n_inputs, 1), _SELF_TEST_ROWS))
    channels = len(model.inputs)
    stored = rows.ravel()[: most - most % channels or most]
    outcome = model.run(model.encoder.codes_of_readings(np.resize(stored, rows.shape)))
    digests = []
    for words in result_words(outcome).tolist():
        digests.append(0)
        for word in words:
            digests[-1] = (digests[-1] * 33 + word) % 2**32
    return {"readings": stored.tolist(), "digests": digests}


def _zipped(files: Mapping[str, str]) -> bytes:
    """The same bytes on every machine: no dates, and no compression, which varies with zlib."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in files.items():
            entry = zipfile.ZipInfo(path)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # a plain Unix file
            archive.writestr(entry, text)
    return buffer.getvalue()
