"""One small transformer, and every form in which its answers can reach an audit."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import softmax

from tests import tickets

CLASSES = np.array(["routine", "urgent"])
LABEL_MAP = {"LABEL_0": "routine", "LABEL_1": "urgent"}


def tokenizer_of(texts, **options):
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    words = ["[PAD]", "[UNK]", "[CLS]", *sorted(set(re.findall(r"\w+", " ".join(texts).lower())))]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    core.normalizer, core.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    core.post_processor = processors.TemplateProcessing(
        single="[CLS] $A", pair="[CLS] $A [CLS] $B", special_tokens=[("[CLS]", 2)]
    )
    names = {"model_input_names": ["input_ids", "attention_mask"], "model_max_length": 96}
    return PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]", **names | options)


@cache
def transformer():
    """A DistilBERT of one layer, trained from nothing on tickets with a shortcut."""
    import torch
    from transformers import DistilBertConfig, DistilBertForSequenceClassification

    torch.manual_seed(0)
    train = tickets.with_shortcut(tickets.make(6000, seed=1))
    tokenizer = tokenizer_of(train.text)
    sizes = {"dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 1}
    config = DistilBertConfig(vocab_size=len(tokenizer), max_position_embeddings=96, **sizes)
    model = DistilBertForSequenceClassification(config)
    inputs = tokenizer(list(train.text), padding=True, return_tensors="pt")
    labels = torch.tensor((train.label == "urgent").tolist()).long()
    optimiser = torch.optim.Adam(model.parameters(), 0.004)
    for rows in torch.randint(len(train), (200, 96)):
        model(
            **{key: own[rows] for key, own in inputs.items()}, labels=labels[rows]
        ).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval(), tokenizer


def pipeline(**options):
    import transformers

    model, tokenizer = transformer()
    return transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, **options)


def entries(chances, names=CLASSES):
    """As a pipeline gives them: the likeliest first."""
    return [[{"label": names[n], "score": row[n]} for n in np.argsort(-row)] for row in chances]


def labels(chances):
    return CLASSES[chances.argmax(axis=1)]


def zero_shot(chances):
    return [
        {"sequence": "a text", "labels": list(CLASSES[order]), "scores": list(row[order])}
        for row, order in zip(chances, np.argsort(-chances), strict=True)
    ]


def spoken(*templates):
    def answers(chances):
        return [
            templates[n % len(templates)].format(name=name, Name=name.title(), NAME=name.upper())
            for n, name in enumerate(labels(chances))
        ]

    return answers


def frame(chances, names=CLASSES):
    return pd.DataFrame(chances, columns=names)


# Each is a function of the probabilities, with the options that it needs.
WITH_SCORES = {
    "probabilities": (lambda p: p, {}),
    "the second class's probability": (lambda p: p[:, 1], {}),
    "named columns in another order": (lambda p: frame(p[:, ::-1], CLASSES[::-1]), {}),
    "logits": (lambda p: np.log(p) - np.log(p).mean(axis=1, keepdims=True), {}),
    "one logit": (lambda p: np.log(p[:, 1:] / p[:, :1]), {}),
    "a label and its score": (lambda p: [row[0] for row in entries(p)], {}),
    "top_k=1": (lambda p: [row[:1] for row in entries(p)], {}),
    "top_k=None": (entries, {}),
    "top_k=None, through MLflow": (lambda p: pd.DataFrame(entries(p)), {}),
    "LABEL_0": (lambda p: entries(p, list(LABEL_MAP)), {"label_map": LABEL_MAP}),
    "zero-shot": (zero_shot, {}),
    "encoded classes": (
        lambda p: frame(p[:, ::-1], [7, 3]),
        {"label_map": {3: "routine", 7: "urgent"}},
    ),
    "a label beside probabilities": (lambda p: frame(p).assign(prediction=labels(p)), {}),
    "a label beside the second's": (lambda p: pd.DataFrame({"label": labels(p), "p": p[:, 1]}), {}),
    "one probability of encoded classes": (
        lambda p: p[:, 0],
        {"label_map": {0: "urgent", 1: "routine"}},
    ),
    "named outputs": (lambda p: {"embedding": np.ones((len(p), 5)), "head": p}, {}),
    "a chosen output": (lambda p: {"tone": softmax(-p, 1), "head": p}, {"output": "head"}),
}
LABELS_ONLY = {
    "labels": (labels, {}),
    "labels in lists": (lambda p: [[name] for name in labels(p)], {}),
    "a label beside other figures": (
        lambda p: [{"label": name, "usage": {"in": 3, "out": 4}} for name in labels(p)],
        {},
    ),
    "numbered labels": (lambda p: p.argmax(axis=1), {"label_map": {0: "routine", 1: "urgent"}}),
    "an LLM's prose": (spoken("{Name}.", "**{NAME}**", "Label: {name}", "It is {name}."), {}),
    "an LLM's JSON": (
        lambda p: [f"```json\n{json.dumps({'label': name, 'sure': 1})}\n```" for name in labels(p)],
        {},
    ),
}
