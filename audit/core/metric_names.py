"""Metric names and values that MLflow accepts and that a gate can trust."""

import hashlib
import math
import re
from collections.abc import Mapping

PREFIX = "causal_audit/"


def slug(name: str) -> str:
    """A name as one path part. One that had to change gets a hash, so that no two collide."""
    if topic := re.fullmatch(r"topic (\d+) \(.*\)", name):
        return f"topic_{topic[1]}"
    safe = re.sub(r"[^A-Za-z0-9_\- ]+", "_", name).strip()[:60]
    if safe == name and not re.fullmatch(r"topic_\d+|", name):
        return name
    return f"{safe}_{short_hash(name)}"


def short_hash(text: str, digits: int = 6) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def finite(metrics: Mapping[str, float | None]) -> dict[str, float]:
    """NaN and infinity pass MLflow's thresholds, and a missing metric fails them."""
    return {
        PREFIX + name: float(value)
        for name, value in metrics.items()
        if value is not None and math.isfinite(value)
    }
