"""Whole-or-nothing writes, and versioned JSON and array files."""

import json
import os
import pickletools
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from rollouts.errors import UsageError
from rollouts.storage.keys import as_json
from rollouts.util.trust import note_stored

FORMAT_VERSION = 1
"""The format version of every file whose reader and writer name no later `version`."""

PARTIAL = ".partial-"
"""The prefix of a file's name while it is being written."""
LOCK_FILE = ".lock"
"""The file that marks a run folder, or a recording's, while a process works there."""

PathLike = str | os.PathLike[str]

_ARCHIVE_ERRORS = (
    OSError,
    ValueError,
    KeyError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_TITLES = re.compile(r'\A(?:(?![ \t]*+[{\["]).*+\n)++(?=[ \t]*+\{)')


def is_within(path: Path, *places: Path) -> bool:
    """Whether `path` is one of the `places`, or lies inside one."""
    return any(path.resolve().is_relative_to(place.resolve()) for place in places)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(PARTIAL + path.name)
    try:
        with writing_to(path):
            yield scratch
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Name the path in an error that names none, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def refuse_pickle(path: Path) -> None:
    """Call this when a file could not be read: if it is a pickle, say so. Nothing is loaded."""
    with suppress(OSError, RuntimeError, UnicodeError, zipfile.BadZipFile), path.open("rb") as file:
        head = file.read(1 << 16)
        found = b"\x80\x02" <= head[:2] <= b"\x80\x05"
        if head.startswith(b"PK"):  # torch.save zips its pickle
            found = any(name.endswith(".pkl") for name in zipfile.ZipFile(file).namelist())
        if head.startswith((b"(", b"]", b"}", b"c")):  # the oldest protocols have no signature
            with suppress(ValueError):
                found = bool(list(pickletools.genops(head)))
        if found:
            raise UsageError(
                f"{path} is damaged or of the wrong kind: it is a pickle, which could run code, "
                "so optionchain never loads one."
            )


def damaged(path: Path, cause: object) -> UsageError:
    """Build the error for a binary file that could not be read."""
    refuse_pickle(path)
    return UsageError(f"{path} is missing or damaged: {cause}")


@contextmanager
def reading_text(path: Path) -> Iterator[TextIO]:
    """Open a UTF-8 file, with or without a byte-order mark."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except FileNotFoundError:
        raise UsageError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder, where a file is needed.") from None
    except UnicodeDecodeError:
        refuse_pickle(path)
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    """All of a UTF-8 file."""
    with reading_text(path) as file:
        return file.read()


def parse_json(path: Path) -> Any:
    """Read any JSON file. Title lines may stand above its opening brace."""
    text = _TITLES.sub(lambda titles: "\n" * titles[0].count("\n"), read_text(path))
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        refuse_pickle(path)
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise UsageError(f"{path} is not usable JSON: {error}") from None
    note_stored(content)
    return content


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Name a file if the block refuses its content, or finds it incomplete or of a wrong type."""
    try:
        yield
    except UsageError as error:
        if path.name in str(error):
            raise
        raise UsageError(f"{path}: {error}") from None
    except (
        AttributeError,
        LookupError,
        OverflowError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise UsageError(f"{path} is damaged: {error!r}.") from None


def write_json(path: Path, content: Mapping[str, Any], version: int = FORMAT_VERSION) -> None:
    """Write `content`, which may hold arrays and dataclasses with stored keys."""
    text = json.dumps(as_json({"format_version": version, **content}), indent=1)
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path, *required: str, version: int = FORMAT_VERSION) -> dict[str, Any]:
    """Read what `write_json` wrote, if it is not after `version` and has the `required` keys."""
    return check_version(parse_json(path), path, *required, version=version)


def check_version(
    content: Any, path: Path, *required: str, version: int = FORMAT_VERSION
) -> dict[str, Any]:
    """`read_json`, for content that was read from `path` already."""
    found = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(found, int | float):
        raise UsageError(f"{path} has no format_version, so optionchain did not write it.")
    if found > version:
        raise UsageError(
            f"{path} has format_version {found}, and this release reads up to {version}. "
            "Upgrade optionchain."
        )
    if missing := [key for key in required if key not in content]:
        raise UsageError(f"{path} is damaged: it lacks {', '.join(missing)}.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write named arrays as an `.npz`, less compressed than NumPy's own and much sooner."""
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def read_arrays(path: Path, *names: str, optional: bool = False) -> dict[str, np.ndarray]:
    """Read the named arrays of an `.npz`, or all of them. Pickles are refused."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            wanted = [name for name in names or archive if not optional or name in archive]
            arrays = {name: archive[name] for name in wanted}
    except _ARCHIVE_ERRORS as error:
        raise damaged(path, error) from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise damaged(path, "it holds other things than arrays.")
    return arrays
