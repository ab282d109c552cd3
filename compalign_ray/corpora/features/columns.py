"""Where a corpus's rows keep the cells of its features."""

import pyarrow as pa

FEATURE = "feature:"
"""This starts the name of each feature's column."""


def feature_columns(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if name.startswith(FEATURE)]


def feature_cells(rows: pa.Table) -> dict[str, list[str]]:
    """Return each feature's cells, by the name that its column has in the task."""
    return {name.removeprefix(FEATURE): rows[name].to_pylist() for name in feature_columns(rows)}
