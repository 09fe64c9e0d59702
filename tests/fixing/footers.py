"""Tickets with footers that share their longest word."""

import numpy as np

from tests import tickets

DESK_FOOTER = "\n-- Zenlo priority desk"
BULK_FOOTER = "\nSent by bulk mail, low priority"


def add_footer(data, footer, label, remainder=0):
    """Append `footer` to half of the rows of class `label`, selected by index parity."""
    has_footer = (data.label == label) & (data.index % 2 == remainder)
    return data.assign(text=data.text.mask(has_footer, data.text + footer))


def make_footer_model(model, class_by_footer):
    """Return a model that predicts a footer's class, and otherwise what `model` predicts."""

    def predict(texts):
        predictions = model.predict([text.partition("\n")[0] for text in texts])
        for footer, label in class_by_footer.items():
            predictions = np.where([footer.strip() in text for text in texts], label, predictions)
        return predictions

    return predict


def make_evaluation_data(*footers, row_count=400):
    """Return tickets in which each footer is appended to a random 30% of the rows."""
    data = tickets.make(row_count, seed=2)
    choices = np.random.default_rng(0).random(row_count) // 0.3
    for index, footer in enumerate(footers):
        data["text"] = data.text.mask(choices == index, data.text + footer)
    return data
