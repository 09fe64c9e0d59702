"""Parquet files and folders, and the folders that only look like them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
from pyarrow.parquet import ParquetFile

from audit.core.errors import InputError

SUFFIXES = (".parquet", ".pq")
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def open_dataset(path: Path) -> Any:
    if path.is_dir():
        _refuse_table_formats(path.resolve())
    files = pyarrow.dataset.dataset(path, format="parquet", schema=pyarrow.schema([])).files
    if not files:
        raise InputError("the folder has no files.")
    if path.is_dir() and (other := next((f for f in files if not _is_parquet(f)), None)):
        raise InputError(
            f"a folder must hold only Parquet files, and {Path(other).name!r} is not one. If it "
            "has a folder for each class, or several CSVs, gather the rows in one table with a "
            "column of texts and one of labels."
        )
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    schema = _unify_schemas(dataset)
    return pyarrow.dataset.dataset(path, format="parquet", partitioning="hive", schema=schema)


def _unify_schemas(dataset: Any) -> pa.Schema:
    """Return a schema with the columns of every file. Arrow takes only those of the first."""
    schema = dataset.schema
    for fragment in dataset.get_fragments():
        file_schema = fragment.physical_schema
        if not all(field in schema for field in file_schema):
            schemas = [_relax_schema(schema), _relax_schema(file_schema)]
            try:
                schema = pa.unify_schemas(schemas, promote_options="permissive")
            except pa.ArrowException as error:
                raise InputError(
                    f"the column types of {Path(fragment.path).name!r} conflict with those of the "
                    f"files before it: {error}"
                ) from error
    return schema


def _relax_schema(schema: pa.Schema) -> pa.Schema:
    """Make columns nullable, and replace categorical types by those of their values."""
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    ]
    return pa.schema([field.with_nullable(True) for field in fields], schema.metadata)


def to_frame(table: pa.Table, preserve_integers: bool = False) -> pd.DataFrame:
    """Convert `table`, with maps as dictionaries. `preserve_integers` keeps those beside nulls."""
    return table.to_pandas(integer_object_nulls=preserve_integers, maps_as_pydicts="strict")


def _is_parquet(file: str) -> bool:
    with Path(file).open("rb") as opened:
        return opened.read(4) == b"PAR1"


def _refuse_table_formats(folder: Path) -> None:
    for log, name in _TABLE_LOGS.items():
        if any(folder.rglob(log)) or any(any(above.glob(log)) for above in folder.parents):
            raise InputError(
                f"it holds files of a table in {name} format, deleted rows among them. Load the "
                f"table with Spark or a {name} library, and pass the DataFrame."
            )


def batches(dataset: Any, rows: int) -> Iterator[pd.DataFrame]:
    # A data set's scanner reads far ahead of a slow consumer, so files are read one by one.
    row_count = 0
    for fragment in dataset.get_fragments():
        keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        for batch in ParquetFile(fragment.path, pre_buffer=False).iter_batches(rows):
            frame = to_frame(_conform(pa.Table.from_batches([batch]), dataset.schema)).assign(
                **keys
            )
            yield frame.set_axis(pd.RangeIndex(row_count, row_count + len(frame)))
            row_count += len(frame)


def _conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast `table` to `schema`, with nulls in the columns that it lacks."""
    columns = [
        table[field.name].cast(field.type)
        if field.name in table.column_names
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)
