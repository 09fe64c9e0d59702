"""Options are declared once, as fields. Keywords, config keys, flags and policies follow."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any, ParamSpec, Protocol, TypeVar, cast, overload

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from audit.core.errors import InputError, require_known

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)
R = TypeVar("R")
Names = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
OneOrMore = str | Annotated[list[str], Field(min_length=1)]


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


class Options(BaseModel):
    """None means the default. An unknown key gets a "did you mean", and any error is ours."""

    model_config = ConfigDict(
        frozen=True, arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
    )

    def __init__(self, **options: Any) -> None:
        require_known("option", options, type(self).model_fields)
        try:
            super().__init__(**{key: value for key, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
                raise cause from None
            given = "" if first["type"] == "missing" else f", not {repr(first['input'])[:60]}"
            raise InputError(
                f"Option {first['loc'][0]!r}: {first['msg'].lower()}{given}."
            ) from None

    def keywords(self, kind: type["Options"]) -> dict[str, Any]:
        """The options that were given and that `kind` takes too."""
        return {name: getattr(self, name) for name in self.model_fields_set & {*kind.model_fields}}

    def describe(self) -> dict[str, Any]:
        """The options as plain values. Fields marked `exclude` hold data or models."""
        fields = type(self).model_fields
        return {name: _plain(getattr(self, name)) for name in fields if not fields[name].exclude}


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, Mapping):
        # A server's address can hold a password.
        return {str(key): _plain(item) for key, item in value.items() if key != "base_url"}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "pattern", None) or type(value).__name__


class _Public(Protocol[P, R_co]):
    @overload
    def __call__(self, first: Any, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, first: Any, second: Any, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


def takes(kind: Callable[P, Options]) -> Callable[[Callable[..., R]], _Public[P, R]]:
    """Spell out a function's last parameter as one keyword for each field of `kind`.

    Editors and type checkers see the keywords too, and `help` lists them with their meanings.
    """

    def spell_out(function: Callable[..., R]) -> _Public[P, R]:
        signature = inspect.signature(function)
        own = dict(signature.parameters)
        last = own.popitem()[0]
        parameters, entries = list(own.values()), []
        for name, field in cast(type[Options], kind).model_fields.items():
            if name not in own:
                default = inspect.Parameter.empty if field.is_required() else field.default
                shape = {"default": default, "annotation": field.annotation}
                parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **shape))
                entries += [name, textwrap.indent(textwrap.fill(field.description or ""), " " * 4)]

        @wraps(function)
        def public(*args: Any, **keywords: Any) -> R:
            named = {name: keywords.pop(name) for name in own if name in keywords}
            return function(*args, **named, **{last: cast(Any, kind)(**keywords)})

        public.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        public.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
            "\n\nExamples\n", "\n" + "\n".join(entries) + "\n\nExamples\n"
        )
        return cast(_Public[P, R], public)

    return spell_out
