"""The error that bad input raises, and the wording that such errors share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from audit.core.privacy import mask


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(mask(message))


def listing(values: Iterable[object], most: int = 8) -> str:
    shown = [repr(mask(str(value))[:60]) for value in values]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    names = [str(choice) for choice in known]
    close = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names, 20)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


def require_known(kind: str, names: Iterable[object], known: Collection[object]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
