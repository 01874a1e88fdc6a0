"""The errors that users are meant to read, and the wording of messages."""

import re
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2.

    >>> lpmsim.sample_lpm(h_g=-1)
    Traceback (most recent call last):
    lpmsim.core.errors.InputError: lpm.h_g = -1: should be greater than 0
    """


class NotApplicable(InputError):
    """The method does not apply to these data. A sweep stores a `skipped` row with the message.

    >>> def fussy(graph, labels, rng):
    ...     raise NotApplicable("the graph is disconnected")
    """


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid choice."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if not by_lower_case:
        return InputError(f"unknown {kind} {name!r}: there are none")
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choices: {', '.join(by_lower_case.values())}")


def describe_exception(error: BaseException) -> str:
    """One line, the same on every machine: the error, and the last line of users' code that it passed."""
    if isinstance(error, InputError):
        return str(error)
    text = re.sub(r"lpmsim\.plugins\.copy_\w+\.", "", " ".join(str(error).split()))[:300]
    frames = traceback.walk_tb(error.__traceback__)
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in frames
        if frame.f_globals.get("__name__", "").startswith("lpmsim.plugins.copy_")
    ]
    return type(error).__name__ + (f": {text}" if text else "") + "".join(places[-1:])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never rounded to 0% or 100%."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
