"""How a model is asked, and how its answers are read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from audit.core.options import Names, Options
from audit.models.output_parser import OutputParser, load_output_parser

Chance = Annotated[float, Field(gt=0, lt=1)]


class AskingOptions(Options):
    label_map: dict[Any, Any] = Field(
        default={}, description="From the model's names for the classes to the data's."
    )
    threshold: Chance | dict[Any, Chance] | None = Field(
        default=None, description="The probability from which a class is served; or one by class."
    )
    output: str | None = Field(default=None, description="Of a model with several, the one to use.")
    output_parser: Annotated[OutputParser | None, BeforeValidator(load_output_parser)] = Field(
        default=None,
        description="A function, or FILE.py:FUNCTION, that converts one output to a prediction. "
        "It returns None for an output that states no class.",
    )
    params: dict[str, Any] = Field(
        default={}, description="Inference parameters for a logged model or a pipeline."
    )
    label_separator: str | None = Field(
        default=None, min_length=1, description="What joins a row's several labels in one cell."
    )
    inputs: Names = Field(
        default=[], description="Other columns that the model reads. A model at hand shows them."
    )
    batch_size: PositiveInt | None = Field(
        default=None, description="Texts in a call. By default, about five seconds' worth."
    )
    prediction_cache: str | Path | None = Field(
        default=None,
        exclude=True,
        description="A folder that keeps a logged model's predictions, so that audits resume.",
    )
