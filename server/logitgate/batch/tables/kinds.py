"""Picks a file's kind by its suffix."""

from collections.abc import Callable, Sequence
from pathlib import Path

from logitgate.batch.tables.base import ReadOptions, Table
from logitgate.batch.tables.delimited import DelimitedTable
from logitgate.batch.tables.json_lines import JsonLinesTable
from logitgate.batch.tables.workbook import WorkbookTable
from logitgate.errors import LogitgateError

Kind = Callable[[Path, Sequence[str], ReadOptions], Table]

_KINDS: dict[str, Kind] = {
    ".csv": DelimitedTable,
    ".tsv": DelimitedTable,
    ".txt": DelimitedTable,  # Excel's "Unicode Text"
    ".xlsx": WorkbookTable,
    ".jsonl": JsonLinesTable,
    ".ndjson": JsonLinesTable,
}
_OPTIONS: dict[Kind, tuple[str, ...]] = {
    DelimitedTable: ("encoding", "delimiter", "quoting", "header_row"),
    WorkbookTable: ("sheet", "header_row"),
    JsonLinesTable: ("encoding",),
}


def kind_of_file(path: Path, options: ReadOptions) -> Kind:
    """Raises LogitgateError."""
    if (kind := _KINDS.get(path.suffix.lower())) is None or path.is_dir():
        raise LogitgateError(
            f"{path} is no table. batch takes one CSV, TSV, xlsx or JSON Lines file, with a row "
            "for each text. Save another spreadsheet as one of those. For PDFs, documents or a "
            "folder, extract each text into a cell first"
        )
    for name, value in options._asdict().items():
        if value is not None and name not in _OPTIONS[kind]:
            raise LogitgateError(f"--{name.replace('_', '-')} does not apply to {path}")
    return kind
