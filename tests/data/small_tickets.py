"""A table small enough to audit many times, with predictions that are right on 54 of 60 rows."""

import pandas as pd

import audit

ROW_COUNT = 60
ACCURACY = 0.9
_PRODUCTS = ["kettle", "bicycle", "lamp", "sofa", "guitar", "tent"]
_PLACES = ["Oslo", "Lima", "Pune", "Accra", "Perth"]


def make_tickets():
    """Return the columns `text`, `label` and `prediction`, with 30 rows in each class."""
    texts = [
        f"My {product} from {place} {state}"
        for product in _PRODUCTS
        for place in _PLACES
        for state in ("caught fire", "works well")
    ]
    labels = pd.Series(["urgent", "routine"] * (ROW_COUNT // 2))
    flipped = labels.map({"urgent": "routine", "routine": "urgent"})
    predictions = labels.mask(labels.index >= ACCURACY * ROW_COUNT, flipped)
    return pd.DataFrame({"text": texts, "label": labels, "prediction": predictions})


def audit_tickets(data, **options):
    defaults = {"text": "text", "label": "label", "predictions": "prediction", "topics": 2}
    return audit.audit_model(data, **defaults | options)
