"""Short reprs: one line, however large the value."""

import reprlib

_WIDTH = 200
_PARTS = reprlib.Repr()
_PARTS.maxlist = _PARTS.maxtuple = 4
_PARTS.maxstring = 60
_PARTS.maxother = 100


def brief(value: object) -> str:
    return " ".join(_PARTS.repr(value).split())


def brief_record(record: object, *fields: str) -> str:
    """As a dataclass shows itself, with long fields cut short."""
    text = ", ".join(f"{name}={brief(getattr(record, name))}" for name in fields)
    return f"{type(record).__name__}({text if len(text) <= _WIDTH else text[:_WIDTH] + '...'})"
