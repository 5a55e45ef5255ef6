"""The `hwnn` command. Commands import what they need when they run, so that help is instant."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence

import click

from hwnn import __version__
from hwnn.cli import building, importing, inspecting, running, training
from hwnn.errors import HwnnError, HwnnWarning


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=[
        training.make,
        training.train,
        importing.import_model,
        running.predict,
        building.export,
        running.verify,
        building.build,
        inspecting.report,
        inspecting.info,
        inspecting.boards,
        inspecting.doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with: hwnn make rows.csv --target label -o out",
)
@click.version_option(__version__, prog_name="hwnn")
def command_line() -> None:
    """From a table of sensor readings to an exact neural network on an Arduino or an FPGA."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", HwnnWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
            status = command_line.main(arguments, "hwnn", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except HwnnError as error:
        _say(f"Error: {error}")
        return error.exit_status
    except (click.Abort, KeyboardInterrupt):
        _say("Stopped. Files that were already there are unchanged.")
        return 130
    except MemoryError:
        _say("Error: out of memory; use fewer rows or a smaller network")
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            _say(f"Error: {error.filename or 'output'}: {error.strerror or error}")
        # Python would try the failed output again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 1


def main() -> None:
    # Outside tools run in their own process group, and only an exception stops them.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    # On Windows a redirected stream would otherwise take a code page that lacks most letters.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run())


def _say(message: str) -> None:
    click.echo(message, err=True)
