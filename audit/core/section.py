"""The parts of a report, as results describe them. The report layer gives them a format."""

import pkgutil
from dataclasses import dataclass, field
from html import escape


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    table: Table | None = None
    items: list[str] = field(default_factory=list)
    is_detail: bool = False
    """Whether it is among the statistics, which a page folds away and a summary leaves out."""
    figure: str | None = None
    """The name of the figure that goes with it."""
    code: list[str] = field(default_factory=list)
    """Lines to be copied as they are."""


class Displayable:
    def _repr_html_(self) -> str:
        """The report's page, in a frame that keeps its styles from leaking into a notebook."""
        # Looked up when a notebook asks, since reports depend on results and not the reverse.
        page = escape(pkgutil.resolve_name("audit:to_html")(self))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:640px;border:0"></iframe>'
