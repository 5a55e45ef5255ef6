"""Writing files so that a failure loses nothing and a user's edits survive."""

import hashlib
import json
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from hwnn.errors import InputError

Files = Mapping[str, str | bytes]
"""Contents by relative path, with forward slashes."""

MANIFEST = ".hwnn-files.json"


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace one file atomically."""
    _replace_all({Path(path): _as_bytes(content)})


def write_folder(
    folder: str | os.PathLike[str], files: Files, *, renew: str | None = None
) -> list[Path]:
    """Write `files` under `folder`, or none of them if one would replace the user's work.

    The subfolder `renew` also loses the unedited files that hwnn wrote before and does not now.
    """
    root = Path(folder)
    contents = {name: _as_bytes(content) for name, content in files.items()}
    manifest = cache(_read_manifest)

    def recorded(name: str) -> set[str]:
        # `make` lists its files above the subfolders that `export` may be pointed at.
        path = root.resolve() / name
        digests = (manifest(up).get(path.relative_to(up).as_posix()) for up in path.parents)
        return {digest for digest in digests if isinstance(digest, str)}

    for name, content in contents.items():
        path = root / name
        if path.is_file() and _digest(path.read_bytes()) not in {*recorded(name), _digest(content)}:
            cause = "was edited since hwnn wrote it" if recorded(name) else "is not hwnn's own"
            raise InputError(f"{path} {cause}; move or delete it, or choose another folder")
    found = (root / renew).rglob("*") if renew else ()
    others = {path.relative_to(root).as_posix() for path in found if path.is_file()} - set(contents)
    stale = [
        name
        for name in others
        if (digests := recorded(name)) and _digest((root / name).read_bytes()) in digests
    ]
    listed = manifest(root.resolve())
    written = {name: digest for name, digest in listed.items() if name not in stale}
    written.update({name: _digest(content) for name, content in contents.items()})
    contents[MANIFEST] = json.dumps(written, indent=1, sort_keys=True).encode()
    _replace_all({root / name: content for name, content in contents.items()})
    for name in stale:
        (root / name).unlink()
        with suppress(OSError):  # it holds other files
            (root / name).parent.rmdir()
    return [root / name for name in files]


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(content: bytes) -> str:
    # Git on Windows changes line ends on checkout, which is no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _read_manifest(root: Path) -> dict[str, str]:
    try:
        return dict(json.loads((root / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _replace_all(contents: Mapping[Path, bytes]) -> None:
    """Draft every file before replacing any, so that a full disk leaves the old set whole."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            target = path.resolve()
            if target.exists() and not target.is_file():
                raise InputError(f"cannot write {path}: it is not a file; choose another name")
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target] = target.with_name(f".hwnn-{secrets.token_hex(6)}.tmp")
            with drafts[target].open("xb") as draft:
                draft.write(content)
                draft.flush()
                os.fsync(draft.fileno())
        for path, draft_path in drafts.items():
            draft_path.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; make room or choose another place"
        ) from error
    finally:
        for draft_path in drafts.values():
            draft_path.unlink(missing_ok=True)
