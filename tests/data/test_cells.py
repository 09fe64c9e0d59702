"""The shapes of cells."""

from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import audit
from audit.data.cells import (
    CellShape,
    check_cell_shapes,
    get_cell_shape,
    parse_serialized,
    to_python,
)


@pytest.mark.parametrize(
    ("expected_shape", "cells"),
    [
        (CellShape.MISSING, [None, np.nan, pd.NA, pd.NaT, pa.scalar(None)]),
        (CellShape.SCALAR, ["[1]", 3, np.bool_(True), Decimal(1), np.array(2), pd.Timestamp(0)]),
        (CellShape.LIST, [[], (1,), np.ones(2), pa.array([1]), pa.scalar([1]), [{"value": 1}]]),
        (CellShape.OBJECT, [{}, MappingProxyType({"a": 1}), pa.scalar({"a": 1})]),
        (
            CellShape.MESSAGES,
            [np.array([{"role": "user", "content": "hi"}]), [{"from": "human", "value": "hi"}]],
        ),
        (None, [object(), len, pd.DataFrame()]),
    ],
)
def test_get_cell_shape(expected_shape, cells):
    assert [get_cell_shape(cell) for cell in cells] == [expected_shape] * len(cells)


def test_spark_rows_and_vectors_are_converted():
    linalg = pytest.importorskip("pyspark.ml.linalg")
    from pyspark.sql import Row

    assert to_python(Row(text="hi")) == {"text": "hi"}
    parquet_struct = {"type": 0, "size": 3, "indices": np.array([1]), "values": np.array([0.5])}
    vectors = [linalg.DenseVector([0, 0.5, 0]), linalg.SparseVector(3, {1: 0.5}), parquet_struct]
    assert list(map(to_python, vectors)) == [[0, 0.5, 0]] * 3


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("['a' 'b, c']", ["a", "b, c"]),
        ('["a", "b"]', ["a", "b"]),
        ("[0. 1.]", [0, 1]),
        ("{'a': None}", {"a": None}),
        ("[spam]", "[spam]"),
        ("[0-5]", "[0-5]"),
        ("{1}", "{1}"),
    ],
)
def test_parse_serialized(cell, expected):
    assert parse_serialized(cell) == expected


def test_an_unsupported_cell_is_refused_by_column_and_row():
    values = pd.Series(["a", None, len], name="body")
    with pytest.raises(audit.InputError, match=r"'body', row 2 .* unsupported type builtin_func"):
        check_cell_shapes(values, [CellShape.SCALAR])
