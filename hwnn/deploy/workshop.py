"""Running a build's tools in a scratch folder, and keeping what they say."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from hwnn import tools
from hwnn.deploy.resources import Fit
from hwnn.errors import DoesNotFit, ToolError
from hwnn.files import Files, write_folder
from hwnn.progress import progress

_MOST_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class Product:
    files: Files
    main: str
    """The file to program, or else to hand to the maker's own tools."""
    fit: Fit
    measured: bool
    clock_hz: int
    max_clock_hz: int | None = None


@dataclass
class Workshop:
    folder: Path
    name: str
    logs: dict[str, bytes] = field(default_factory=dict)

    def put(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def get(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def log(self, tool: str) -> str:
        return self.logs.get(self._log_name(tool), b"").decode(errors="replace")

    def run(self, tool: str, *arguments: str | Path, doing: str) -> None:
        with progress(doing):
            command = [tools.require(tool), *arguments]
            done = tools.run(command, cwd=self.folder, timeout=_MOST_SECONDS, check=False)
        self.logs[self._log_name(tool)] = done.stdout + done.stderr
        if done.returncode:
            lines = self.log(tool).strip().splitlines()
            errors = [line for line in lines if "error" in line.lower()] or lines
            raise ToolError("\n".join([f"{tool} failed:", *errors[-8:]]))

    def _log_name(self, tool: str) -> str:
        return f"logs/{self.name}-{tool}.log"


@contextmanager
def workshop(output: Path, name: str) -> Iterator[Workshop]:
    """If the build fails, its logs still go to `output`, and nothing else there changes."""
    with TemporaryDirectory(prefix="hwnn-") as scratch:
        shop = Workshop(Path(scratch), name)
        try:
            yield shop
        except (DoesNotFit, ToolError) as error:
            if not shop.logs:
                raise
            write_folder(output, shop.logs)
            raise type(error)(f"{error}\nThe tools' logs are in {output / 'logs'}") from None
