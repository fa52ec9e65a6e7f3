"""Rows of text from the files that people keep tables in, and CSV that is safe in a spreadsheet."""

from pytest_vlmguard.core.tables.delimited import write_table
from pytest_vlmguard.core.tables.reading import read_table, stream_table
from pytest_vlmguard.core.tables.table import Header, Row, Table

__all__ = ["Header", "Row", "Table", "read_table", "stream_table", "write_table"]
