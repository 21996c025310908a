"""The keys under which a dataclass is stored. They are written out, so a field can be renamed."""

import json
from collections.abc import Callable, Mapping
from dataclasses import MISSING, field, fields
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def key(name: str, default: Any = MISSING, read: Callable[[Any], Any] | None = None) -> Any:
    """A stored field. `read` restores its type, and `default` also serves files that lack it.

    A `default` of `list` or `dict` stands for a new, empty one.
    """
    metadata = {"key": name, "read": read}
    if default is list or default is dict:
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def array(name: str) -> Any:
    """A stored field that holds an array, be it in JSON or among the weights."""
    return key(name, read=np.asarray)


def stored(record: Any) -> dict[str, Any]:
    """A dataclass's stored fields, by their keys."""
    return {f.metadata["key"]: getattr(record, f.name) for f in fields(record) if f.metadata}


def restored(cls: type[T], content: Mapping[str, Any], **others: Any) -> T:
    """The inverse of `stored`. `others` are the fields that are not stored."""
    for f in fields(cls):  # type: ignore[arg-type]
        is_required = f.default is MISSING and f.default_factory is MISSING
        if f.metadata and (f.metadata["key"] in content or is_required):
            value, read = content[f.metadata["key"]], f.metadata["read"]
            others[f.name] = read(value) if read and value is not None else value
    return cls(**others)


def as_json(content: Any) -> Any:
    """Plain lists, dicts and numbers in place of any arrays and dataclasses in `content`."""
    return json.loads(json.dumps(content, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else stored(value)
