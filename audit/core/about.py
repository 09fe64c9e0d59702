"""What a result is about, for the top of its report."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from audit.core.privacy import mask


@dataclass(frozen=True)
class About:
    model: str | None = None
    data: str | None = None
    time: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC")

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", self.data and mask(self.data))
