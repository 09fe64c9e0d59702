"""Hugging Face pipelines, which are asked for every class's score."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from audit.core.arrays import Array
from audit.core.errors import InputError
from audit.data.cells import parse_serialized
from audit.data.columns import column, has_column
from audit.data.label_sets import NO_LABEL
from audit.models.outputs import SIGMOID_PREFIX
from audit.models.predictors import FrameModel

_BATCH_SIZE = 32
# The inputs of a zero-shot pipeline besides the text, as MLflow's signature names them.
ZERO_SHOT_INPUTS = ("candidate_labels", "hypothesis_template")


def _is_instance(model: Any, class_name: str) -> bool:
    """Test the type without importing transformers, which is optional and slow to import."""
    pipelines = sys.modules.get("transformers.pipelines")
    return pipelines is not None and isinstance(model, getattr(pipelines, class_name))


def is_pipeline(model: Any) -> bool:
    return _is_instance(model, "Pipeline")


def is_classifier(pipeline: Any) -> bool:
    return _is_instance(pipeline, "TextClassificationPipeline") or _is_zero_shot(pipeline)


def _is_zero_shot(pipeline: Any) -> bool:
    return _is_instance(pipeline, "ZeroShotClassificationPipeline")


def adapt_pipeline(pipeline: Any, texts: Sequence[str], is_logged: bool = False) -> "Pipeline":
    """Return the adapter for `pipeline`, or raise `InputError` if it cannot classify `texts`."""
    name = type(pipeline).__name__
    if not is_classifier(pipeline):
        raise InputError(f"A {name} is no classifier. Give a function that prompts it.")
    adapter = ZeroShotPipeline if _is_zero_shot(pipeline) else TextPipeline
    if len(texts) > adapter.max_text_count:
        raise InputError(f"A {name} cannot read {len(texts)} text columns.")
    return adapter(pipeline, texts, is_logged)


class Pipeline(FrameModel):
    """The part that the adapters share. `config` holds the keywords of each call."""

    max_text_count = 1
    param_names: tuple[str, ...] = ()

    def __init__(self, pipeline: Any, texts: Sequence[str], is_logged: bool) -> None:
        super().__init__(self._predict, texts)
        self.config: dict[str, Any] = dict(pipeline._preprocess_params)
        self._pipeline = pipeline
        self._texts = texts
        self._is_logged = is_logged

    def set_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        accepted_params = {name: params[name] for name in params if name in self.param_names}
        self.config |= accepted_params
        return accepted_params

    def _predict(self, frame: pd.DataFrame) -> Any:
        raise NotImplementedError

    def _call(self, inputs: list[Any], config: Mapping[str, Any]) -> list[Any]:
        if self._can_pad():
            config = {"batch_size": _BATCH_SIZE, **config}
        # Texts of similar length need little padding.
        order = np.argsort([len(str(text)) for text in inputs], kind="stable")
        outputs = self._pipeline([inputs[row] for row in order], **config)
        return [outputs[index] for index in np.argsort(order)]

    def _can_pad(self) -> bool:
        """Return whether padding leaves the scores unchanged.

        A decoder's head finds a text's last token by `pad_token_id`, and padding on the left
        shifts the positions.
        """
        tokenizer = self._pipeline.tokenizer
        model_pad_id = getattr(self._pipeline.model.config, "pad_token_id", None)
        has_pad_token = model_pad_id is not None and model_pad_id == tokenizer.pad_token_id
        return has_pad_token and tokenizer.padding_side == "right"


class TextPipeline(Pipeline):
    """A text-classification pipeline, on one text or a pair."""

    max_text_count = 2
    param_names = (
        "batch_size",
        "function_to_apply",
        "max_length",
        "padding",
        "top_k",
        "truncation",
    )

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        """Raise `InputError` if a row is too long for the model as it is served."""
        tokenizer = self._pipeline.tokenizer
        token_limit = self._get_token_limit()
        truncation_length = self.config.get("max_length") or tokenizer.model_max_length
        if self.config.get("truncation") and truncation_length <= token_limit:
            return
        parts = [column(frame, name).tolist() for name in self._texts]
        # No text has more tokens than bytes, but for the few that mark its ends.
        sizes = np.sum([[len(text.encode()) + 4 for text in part] for part in parts], axis=0)
        if not len(rows := np.flatnonzero(sizes > token_limit)):
            return
        encoded = tokenizer(*([part[row] for row in rows] for part in parts), verbose=False)
        lengths = np.array(list(map(len, encoded["input_ids"])))
        if len(long := np.flatnonzero(lengths > token_limit)):
            first = long[positions[rows[long]].argmin()]
            raise InputError(
                f"Row {positions[rows[first]]} (counted from 0) has {lengths[first]:,} tokens, and "
                f"the model takes {token_limit:,}. In all, {len(long):,} rows would make it fail "
                f"when it is served. {self._get_truncation_advice(token_limit)}"
            )

    def get_inputs(self, frame: pd.DataFrame) -> list[Any]:
        """Return one pipeline input for each row: a text, or a dictionary with a pair."""
        parts = [column(frame, name).tolist() for name in self._texts]
        if len(parts) == 1:
            return parts[0]
        return [{"text": text, "text_pair": pair} for text, pair in zip(*parts, strict=True)]

    def _get_token_limit(self) -> int:
        """Return the longest input that works. A tokenizer with no limit reports about 1e30."""
        model = self._pipeline.model
        tokenizer_limit: int = self._pipeline.tokenizer.model_max_length
        position_count = getattr(model.config, "max_position_embeddings", None)
        if position_count is None or position_count <= 0:
            return tokenizer_limit
        # RoBERTa numbers its positions from just after the padding index.
        embeddings = getattr(model.base_model, "embeddings", None)
        padding_index = getattr(
            getattr(embeddings, "position_embeddings", None), "padding_idx", None
        )
        reserved_count = 0 if padding_index is None else padding_index + 1
        return min(tokenizer_limit, position_count - reserved_count)

    def _get_truncation_advice(self, token_limit: int) -> str:
        if self._is_logged:
            return (
                f'Log it with model_config={{"truncation": True, "max_length": {token_limit}}}. '
                "MLflow does not save the keywords that a pipeline was created with."
            )
        return f"Create the pipeline with truncation=True, max_length={token_limit}."

    def _predict(self, frame: pd.DataFrame) -> Any:
        config = self.config | {"top_k": None}
        token_limit = self._get_token_limit()
        if token_limit < sys.maxsize:
            # A perturbation may push a text that fitted over the limit.
            max_length = config.get("max_length") if config.get("truncation") else None
            config["max_length"] = min(max_length or token_limit, token_limit)
            config["truncation"] = config.get("truncation") or True
        outputs = self._call(self.get_inputs(frame), config)
        if self._pipeline.model.config.num_labels > 1:
            return outputs
        name = f"{SIGMOID_PREFIX}{outputs[0][0]['label']}"
        return pd.DataFrame({name: [entries[0]["score"] for entries in outputs]})


class ZeroShotPipeline(Pipeline):
    """A zero-shot pipeline. A column named in `ZERO_SHOT_INPUTS` overrides `config` for its row."""

    param_names = ("batch_size", "multi_label", *ZERO_SHOT_INPUTS)

    def prepare(self, frame: pd.DataFrame, positions: Array, names: Sequence[str]) -> None:
        input_columns = [name for name in ZERO_SHOT_INPUTS if has_column(frame, name)]
        self.columns = [*self._texts, *input_columns]
        if "candidate_labels" not in (*self.config, *input_columns):
            if not names:
                raise InputError(
                    "Give the zero-shot pipeline its candidate_labels, or give labels."
                )
            self.config["candidate_labels"] = [name for name in names if name != NO_LABEL]
            self.identity = self.identity and f"{self.identity} {names}"

    def get_inputs(self, frame: pd.DataFrame) -> list[dict[str, Any]]:
        """Return for each row its text, under "sequences", and its other inputs."""
        defaults = {name: self.config[name] for name in ZERO_SHOT_INPUTS if name in self.config}
        columns = {
            name: column(frame, name) for name in ZERO_SHOT_INPUTS if has_column(frame, name)
        }
        rows = pd.DataFrame({"sequences": column(frame, self._texts[0]), **columns})
        inputs = [defaults | row for row in rows.to_dict("records")]
        return [
            row | {"candidate_labels": parse_serialized(row["candidate_labels"])} for row in inputs
        ]

    def _predict(self, frame: pd.DataFrame) -> list[Any]:
        inputs = self.get_inputs(frame)
        texts = [row.pop("sequences") for row in inputs]
        outputs: list[Any] = [None] * len(frame)
        for rows in frame.groupby(np.array(list(map(repr, inputs)))).indices.values():
            group_outputs = self._call([texts[row] for row in rows], self.config | inputs[rows[0]])
            for row, output in zip(rows, group_outputs, strict=True):
                outputs[row] = output
        return outputs
