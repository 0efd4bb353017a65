"""The labels, such as "hindsight weather", that a table carries from the run that wrote it."""

import json
from contextlib import suppress

import polars as pl

from gridbench.engine.readers.formats.sheets import Sheet, as_input_error

METADATA_KEY = "gridbench"  # in an exported Parquet file, a JSON object with a list of `labels`
LABELS_COLUMN = "labels"  # in a CSV file or a frame, the labels joined by "; "


def carried_labels(sheet: Sheet) -> set[str]:
    """The labels in the table's metadata and in its `labels` column."""
    labels: set[str] = set()
    with as_input_error(sheet.name):
        about = sheet.metadata().get(METADATA_KEY, "")
        with suppress(ValueError, TypeError, KeyError):  # It is not one of gridbench's exports.
            labels.update(map(str, json.loads(about)["labels"]))
        if sheet.schema.get(LABELS_COLUMN) in (pl.String, pl.Categorical, pl.Enum):
            for batch in sheet.batches([LABELS_COLUMN], ()):
                texts = batch.to_series().unique().cast(pl.String).drop_nulls()
                labels.update(label.strip() for text in texts for label in text.split(";"))
    return labels
