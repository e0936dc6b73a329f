"""Detection of a table's separator, header and first data row in a text or a sheet."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from stationcast.data import units
from stationcast.data.header_parser import parse_header
from stationcast.io.datetime_formats import is_date_like
from stationcast.io.fixed_width import convert_fixed_width_to_tsv
from stationcast.io.roles import is_time_name
from stationcast.io.table import Table, deduplicate_names, make_text_column
from stationcast.utils.errors import NoDataError, UnreadableFileError

SAMPLE_LINE_COUNT = 600
_NUMBER_PATTERN = re.compile(r"[-+−]?[.,]?\d[\d.,:' \xa0\u202f]*(e[-+]?\d+)?[*#%]*", re.I)
_MISSING_PATTERN = re.compile(r"|na|nan|n/a|null|none|m|-+", re.I)
TextRows = Sequence[Sequence[str]]


class Layout(NamedTuple):
    names: list[str]
    units: list[str]
    header_index: int
    first_data_index: int
    matching_row_count: int  # the number of sampled rows that fit this layout


def _classify_row(cells: Sequence[str]) -> str:
    """Return "blank", "data" or "text"."""
    filled_cells = [cell for cell in map(str.strip, cells) if not _MISSING_PATTERN.fullmatch(cell)]
    if not filled_cells:
        return "blank"
    if sum(is_date_like(cell) for cell in filled_cells[:6]) and not cells[0].lstrip().startswith(
        "#"
    ):
        return "data"
    if (
        is_time_name(filled_cells[0]) and len(filled_cells) > 2
    ):  # a header, even if days or depths follow
        return "text"
    number_count = sum(bool(_NUMBER_PATTERN.fullmatch(cell)) for cell in filled_cells)
    return (
        "data"
        if number_count >= len(filled_cells) / 3 and not any(map(is_time_name, filled_cells[1:6]))
        else "text"
    )


def _measure_row_width(cells: Sequence[str]) -> int:
    """Count the cells up to the last one that is not blank."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _is_two_row_header(above: Sequence[str], names: Sequence[str], has_duplicates: bool) -> bool:
    """Return whether the row `above` a header holds the first halves of its `names`.

    That is so if `names` has duplicates, or if joining the rows identifies more weather variables.
    """
    if len(above) != len(names):
        return False
    if has_duplicates:
        return True
    if len(set(above)) < 3:  # a title, or the name of one device
        return False

    def count_identified(headers: Iterable[str]) -> int:
        return sum(parse_header(header).kind != "other" for header in headers)

    time_pairs = [(prefix, name) for prefix, name in zip(above, names) if is_time_name(name)]
    keeps_time = all(is_time_name(f"{prefix} {name}".strip()) for prefix, name in time_pairs)
    return keeps_time and count_identified(map(" ".join, zip(above, names))) > count_identified(
        names
    )


def _select_header(
    rows: TextRows, text_indices: list[int], first_data_row: Sequence[str]
) -> tuple[int, list[str], list[str]]:
    """Return the header's row index, names and units, among the text rows above the data."""

    def score_row(index: int) -> tuple[bool, bool, int]:
        filled_cells = [cell for cell in rows[index] if cell.strip()]
        has_matching_width = (
            _measure_row_width(first_data_row) - 1
            <= _measure_row_width(rows[index])
            <= len(first_data_row) + 1
        )
        return (
            has_matching_width,
            len(filled_cells) > 1 and any(map(is_time_name, filled_cells)),
            len(filled_cells),
        )

    header_index = max(text_indices[-5:], key=score_row)
    names = [cell.strip() for cell in rows[header_index]]
    names[0] = names[0].lstrip("#% ")
    has_duplicates = len(set(filter(None, names))) < len(list(filter(None, names)))
    if header_index - 1 in text_indices and _is_two_row_header(
        rows[header_index - 1], names, has_duplicates
    ):
        names = [
            f"{prefix.strip()} {name}".strip()
            for prefix, name in zip(rows[header_index - 1], names)
        ]
    lower_rows = (
        [cell.strip(" ()[]") for cell in rows[index]]
        for index in text_indices
        if index > header_index
    )
    return (
        header_index,
        names,
        next((row for row in lower_rows if any(map(units.parse_unit, row))), []),
    )


def find_layout(rows: TextRows) -> Layout | None:
    """Return the layout that the most data rows follow, preferring one with a time column."""
    layouts: list[Layout] = []
    text_indices: list[int] = []
    for index, cells in enumerate(rows):
        row_type = _classify_row(cells)
        if row_type == "text":
            text_indices.append(index)
        elif row_type == "data":
            if text_indices:
                header_index, names, unit_texts = _select_header(rows, text_indices, cells)
                is_repeat = layouts and names == layouts[-1].names
                if not is_repeat and _measure_row_width(names) >= 2:
                    layouts.append(Layout(names, unit_texts, header_index, index, 0))
                text_indices = []
            if layouts and len(cells) >= 2 and _measure_row_width(cells) <= len(layouts[-1].names):
                layouts[-1] = layouts[-1]._replace(
                    matching_row_count=layouts[-1].matching_row_count + 1
                )
    return max(
        layouts,
        key=lambda layout: (any(map(is_time_name, layout.names)), layout.matching_row_count),
        default=None,
    )


def _make_no_table_error(rows: TextRows, source: str) -> NoDataError:
    type_counts = Counter(map(_classify_row, rows))
    if not type_counts["data"]:
        return NoDataError(
            f"{source} has no data rows: it is empty, or holds only a header or text."
        )
    return NoDataError(
        f"{source} has no header above its rows, or only one column.",
        "Its first line should name the columns, such as: time,temperature,rain",
    )


def _make_table(
    layout: Layout, columns: Sequence[pa.ChunkedArray], source: str, preamble: str, separator: str
) -> Table:
    names = deduplicate_names(layout.names, source)
    return Table(
        source, dict(zip(names, columns)), dict(zip(names, layout.units)), preamble, separator
    )


def _convert_rows_to_columns(rows: TextRows, layout: Layout, source: str) -> list[pa.ChunkedArray]:
    """Transpose `rows`, padding short ones. A data row wider than the header is an error."""
    width = len(layout.names)
    for line_number, cells in enumerate(rows, layout.first_data_index + 1):
        if (
            len(cells) > width
            and _measure_row_width(cells) > width
            and _classify_row(cells) == "data"
        ):
            raise UnreadableFileError(
                f"Line {line_number} of {source} has {_measure_row_width(cells)} fields, but the "
                f"header has {width}: '{' '.join(cells)[:80]}'. Correct the line, or put quotes "
                "around a field that holds the separator."
            )
    columns = islice(zip_longest(layout.names, *rows, fillvalue=""), width)
    return [make_text_column(cells[1:]) for cells in columns]


def parse_table_rows(rows: TextRows, source: str) -> Table:
    """Find and return the table in rows of text cells, such as a worksheet's."""
    if not (layout := find_layout(rows[:SAMPLE_LINE_COUNT])):
        raise _make_no_table_error(rows[:SAMPLE_LINE_COUNT], source)
    preamble = "\n".join(",".join(cells) for cells in rows[: layout.header_index])
    return _make_table(
        layout,
        _convert_rows_to_columns(rows[layout.first_data_index :], layout, source),
        source,
        preamble,
        "",
    )


def _split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [
        next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        for line in lines
    ]


def _convert_spaces_to_tabs(text: str, keep_timestamps: bool) -> str:
    """Replace runs of spaces with tabs. `keep_timestamps` joins each date to its time."""
    if keep_timestamps:
        text = re.sub(r"(?<=\d) (?=\d\d?:\d\d)", "T", text)
    return re.sub(r"[ \t]+", "\t", re.sub(r"(?m)^[ \t#]+|[ \t]+$", "", text))


def parse_table_text(text: str, source: str) -> Table:
    """Find and return the table in `text`, whose line ends are normalized."""
    if "<br" in text[:20_000]:  # a table that was served as a web page
        text = re.sub(r"(?m)<br ?/?>[ \t]*$|^<!--.*-->$", "", text)
    lines = text[:2_000_000].split("\n", SAMPLE_LINE_COUNT)[:SAMPLE_LINE_COUNT]
    candidates = [
        (find_layout(_split_lines(lines, delimiter)), delimiter)
        for delimiter in "\t;|,"
        if delimiter in text[:2_000_000]
    ]
    layouts = [(layout, delimiter) for layout, delimiter in candidates if layout]
    if not any(layout.matching_row_count for layout, _ in layouts):
        if tsv_text := convert_fixed_width_to_tsv(text, lines):
            return parse_table_text(tsv_text, source)
        for keep_timestamps in (False, True):
            tabbed_lines = [_convert_spaces_to_tabs(line, keep_timestamps) for line in lines]
            if (
                layout := find_layout(_split_lines(tabbed_lines, "\t"))
            ) and layout.matching_row_count:
                text = _convert_spaces_to_tabs(text, keep_timestamps)
                lines = tabbed_lines
                layouts = [(layout, "\t")]
                break
    if not layouts:
        raise _make_no_table_error([re.split(r"[\t;|, ]", line) for line in lines], source)
    layout, separator = max(
        layouts, key=lambda pair: (pair[0].matching_row_count, _measure_row_width(pair[0].names))
    )
    start = sum(len(line) + 1 for line in lines[: layout.first_data_index])
    keys = [str(index) for index in range(len(deduplicate_names(layout.names, source)))]
    try:
        columns = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text.encode())[len(text[:start].encode()) :]),
            arrow_csv.ReadOptions(column_names=keys, block_size=1 << 22),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).columns
    except pa.ArrowInvalid:  # rows of uneven length
        try:
            rows = list(
                csv.reader(io.StringIO(text[start:]), delimiter=separator, skipinitialspace=True)
            )
        except csv.Error as error:
            raise UnreadableFileError(
                f"{source} cannot be split into fields: {error}. Check its quotes."
            ) from None
        if not text.endswith("\n") and len(rows[-1]) < min(
            len(keys), len(rows[max(len(rows) - 2, 0)])
        ):
            rows[-1] = rows[-1][:-1]  # the file was cut off, perhaps inside this number
        columns = _convert_rows_to_columns(rows, layout, source)
    return _make_table(layout, columns, source, "\n".join(lines[: layout.header_index]), separator)
