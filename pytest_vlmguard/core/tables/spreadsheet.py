"""Workbooks of Excel and LibreOffice."""

import datetime
import io
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pytest_vlmguard.core.errors import UsageError
from pytest_vlmguard.core.files import read_bytes
from pytest_vlmguard.core.tables.records import NumberedCells, find_header, under_header
from pytest_vlmguard.core.tables.table import Stream


def read_spreadsheet(path: Path, expect: Collection[str], limit: int) -> Stream:
    """The one visible sheet that holds a table. `limit` is bytes, packed or not."""
    sheets = _visible_sheets(path, limit)
    headers = {name: find_header(_records(sheet), expect) for name, sheet in sheets.items()}
    tables = [name for name, header in headers.items() if header.known]
    if len(tables) > 1:
        raise UsageError(
            f"{path} has a table on each of the sheets {', '.join(map(repr, tables))}. Save each "
            "as a file of its own, or hide those that are not wanted."
        )
    if not sheets:
        raise UsageError(f"{path} has no visible sheet. Show the one that holds the table.")
    name = tables[0] if tables else next(iter(sheets))
    records = (record for record in _records(sheets[name]) if record[0] >= headers[name].number)
    return under_header(path, records, "row", "Name each column that is filled, or clear it.")


def _visible_sheets(path: Path, limit: int) -> dict[str, CalamineSheet]:
    file = io.BytesIO(read_bytes(path, limit=limit))
    try:
        parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
        if sum(part.file_size for part in parts) > limit:
            raise UsageError(
                f"{path} unpacks to over the limit of {limit / 1e6:g} MB. Export it as CSV."
            )
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        return {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except (CalamineError, zipfile.BadZipFile):
        raise UsageError(
            f"{path} is damaged, has a password or is no workbook. Save it again, or as CSV."
        ) from None


def _records(sheet: CalamineSheet) -> Iterator[NumberedCells]:
    rows = sheet.iter_rows(preserve_errors=True) if sheet.start else ()
    return enumerate((list(map(_text, row)) for row in rows), 1)


def _text(value: object) -> str:
    match value:
        case CellError():
            return value.value
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))  # A sheet has no whole numbers, and keeps 15 digits.
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value).strip()
