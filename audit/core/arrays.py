"""The array type, which also validates when a stored result is loaded."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

Array = Annotated[NDArray[Any], PlainValidator(lambda value: np.asarray(value, dtype=float))]
