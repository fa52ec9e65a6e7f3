"""Reading disguised text: for the `unmask` defence, and for finding leaked secrets."""

from pytest_vlmguard.decoding.errors import UnmaskLimitError
from pytest_vlmguard.decoding.request import has_ocr, require_ocr, unmask, unmask_images
from pytest_vlmguard.decoding.text import unmask_text

__all__ = [
    "UNMASK_VERSION",
    "UnmaskLimitError",
    "has_ocr",
    "require_ocr",
    "unmask",
    "unmask_images",
    "unmask_text",
]

UNMASK_VERSION = 2
"""Part of a defence's identity. Raise it with any change to what is recovered."""
