"""What a wheel would hold. An editable install hides anything that is left out."""

import tomllib

from support import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]


def test_every_package_is_listed():
    folders = {path.parent.relative_to(ROOT) for path in (ROOT / "hwnn").rglob("*.py")}
    found = {".".join(folder.parts) for folder in folders}
    assert set(SETUP["packages"]) == found | set(SETUP["package-dir"])


def test_every_data_file_is_listed():
    for name in ("boards", "sim", "templates"):
        patterns = [*SETUP["package-data"][f"hwnn.{name}"], "__init__.py", "__pycache__"]
        assert [p.name for p in (ROOT / name).iterdir() if not any(map(p.match, patterns))] == []
