"""Dated, labelled texts whose causal structure is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from audit.core.arrays import Array

TOPIC_WORDS = {
    "billing": "invoice refund charge payment receipt fee card price discount tax bank balance",
    "delivery": (
        "parcel courier shipping tracking warehouse driver address truck depot van route box"
    ),
    "account": (
        "password login profile username email reset settings avatar locked signup token pin"
    ),
    "hardware": "battery screen cable charger keyboard speaker camera button sensor lens fan dock",
    "travel": "flight hotel luggage airport ticket gate passport seat booking taxi train visa",
}
FILLER = (
    "the a my our this that was is and but with for about again today yesterday please still "
    "just really have had need want monday friday morning evening team thing week"
)
TOPIC_EFFECTS = (0.24, 0.12, 0.0, -0.12, -0.24)
WORD_EFFECTS = {"furious": 0.08, "thanks": -0.08}
_TELLING = (
    ("whenever", "maybe", "sometime", "later", "perhaps", "fine"),
    ("immediately", "now", "quickly", "right away", "at once", "cannot"),
)
_CONFOUNDER_EFFECT = 0.17
_CONFOUNDER_LOADING = (-1.0, 1.0, 0.0, -1.0, 1.0)


@dataclass(frozen=True)
class Simulation:
    data: pd.DataFrame
    """Columns `text`, `date` and `label` (0 or 1)."""
    shares: Array
    """Each text's true topic shares, in the order of `TOPIC_WORDS`."""
    probability: Array
    """The chance of label 1 given the text's causes, less the unobserved confounder's part."""
    topic_effects: Array
    word_effects: dict[str, float]


def simulate(
    rows: int = 4000,
    *,
    instrument_strength: float = 1.5,
    confounding: float = 1.0,
    words_per_text: int = 14,
    telling: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Simulate a year of support tickets: `rows` texts of about `words_per_text` words, by `seed`.

    The date moves the topics (by `instrument_strength`; 0 makes it useless) and nothing else. An
    unobserved confounder moves both the topics (by `confounding`) and the label, which biases
    OLS. The label's probability is linear in the shares and in the words of `WORD_EFFECTS`.
    A share `telling` of the texts also get a word that mostly gives their label away, which makes
    the task easier but the word effects no longer exact.

    >>> audit.simulate(200, seed=1).data.columns.tolist()
    ['text', 'date', 'label']
    """
    rng = np.random.default_rng(seed)
    topics = len(TOPIC_WORDS)
    day = rng.integers(0, 365, rows)
    season = np.exp(3 * (np.cos(2 * np.pi * (day[:, None] / 365 - np.arange(topics) / topics)) - 1))
    confounder = rng.choice([-1.0, 1.0], rows)
    logits = (
        2 * instrument_strength * season
        + confounding * np.outer(confounder, _CONFOUNDER_LOADING)
        + 1.5 * rng.normal(size=(rows, topics))
    )
    shares = softmax(logits, axis=1)
    present = rng.random((rows, len(WORD_EFFECTS))) < 0.2
    effects = np.array(TOPIC_EFFECTS)
    probability = 0.5 + shares @ effects + present @ list(WORD_EFFECTS.values())
    label = rng.random(rows) < probability + _CONFOUNDER_EFFECT * confounder
    hinted = (label ^ (rng.random(rows) < 0.08)).astype(int)
    told = np.array(_TELLING, dtype=object)[hinted, rng.integers(0, 6, rows)]
    extras = np.where(
        np.column_stack([present, rng.random(rows) < telling]),
        np.column_stack([np.tile(np.array(list(WORD_EFFECTS), dtype=object), (rows, 1)), told]),
        "",
    )
    texts = _write(shares, extras, words_per_text, rng)
    dates = np.datetime64("2024-01-01") + day.astype("timedelta64[D]")
    data = pd.DataFrame({"text": texts, "date": dates, "label": label.astype(int)})
    return Simulation(data, shares, probability, effects, dict(WORD_EFFECTS))


def _write(shares: Array, extras: Array, length: int, rng: np.random.Generator) -> list[str]:
    shape = (len(shares), length * 3 // 2)
    vocabulary = np.array([words.split() for words in TOPIC_WORDS.values()], dtype=object)
    topic = (rng.random(shape)[:, :, None] > shares.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    topical = vocabulary[topic, rng.integers(0, vocabulary.shape[1], shape)]
    filler = rng.choice(np.array(FILLER.split(), dtype=object), shape)
    words = np.where(rng.random(shape) < 0.55, topical, filler)
    words[np.arange(shape[1]) >= rng.integers(length // 2, shape[1] + 1, (len(words), 1))] = ""
    shuffled = rng.permuted(np.hstack([words, extras]), axis=1)
    return [" ".join(filter(None, row)) for row in shuffled.tolist()]
