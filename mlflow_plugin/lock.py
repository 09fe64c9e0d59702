"""A lock on a registered model, since MLflow cannot compare and set an alias.

Each contender sets a tag of its own on the model, and then reads the tags. Of two that overlap, at
least one sees the other and steps back. This needs no permission beyond tagging, and holds between
clients that share only the registry.
"""

import logging
import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import mlflow

from mlflow_plugin.connection import Cleanup

PREFIX = "causal_audit_lock_"
LEASE_SECONDS = 120.0
log = logging.getLogger("audit")


@contextmanager
def locked(
    client: mlflow.MlflowClient, name: str, cleanup: Cleanup
) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether the lock will last for one more call.

    A tag that a contender has watched for a whole lease was left by a killed process, and is
    removed. No clocks are compared, and no key is used twice, so a live lock is never taken for it.
    """
    first_seen: dict[str, float] = {}

    def is_held() -> bool:
        tags = client.get_registered_model(name).tags
        return key in tags and time.monotonic() - start < LEASE_SECONDS / 2

    while True:
        key, start = PREFIX + uuid.uuid4().hex, time.monotonic()
        try:
            client.set_registered_model_tag(name, key, "An alias is being moved.")
            tags = client.get_registered_model(name).tags
            rivals = [other for other in tags if other.startswith(PREFIX) and other != key]
            if not rivals:
                yield is_held
                return
        finally:
            release = partial(client.delete_registered_model_tag, name, key)
            cleanup.insist(f"unlock {name}; the lock will lapse", release)
        if not first_seen:
            log.warning("Waiting up to %.0f s for another promotion of %s.", LEASE_SECONDS, name)
        for rival in rivals:
            if time.monotonic() - first_seen.setdefault(rival, time.monotonic()) > LEASE_SECONDS:
                client.delete_registered_model_tag(name, rival)
        waited = time.monotonic() - min(first_seen.values())
        time.sleep(random.SystemRandom().uniform(0, min(0.2 + waited, 3)))
