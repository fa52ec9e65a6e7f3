"""The Noto fonts of the `fonts` extra, for the scripts and emoji that the shipped fonts lack.

HarfBuzz shapes and draws them. Pillow could do so only with FriBiDi, which pip cannot install.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image

_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")
_UNUSED = ("Italic", "Arabic", "Hebrew")  # Nothing here puts right-to-left text in order.
_REGULAR = {"wght": 400}


@cache
def files() -> tuple[str, ...]:
    """In the order in which they are tried. There are none without the extra."""
    specs = [find_spec(name) for name in _PACKAGES]
    folders = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    if len(folders) < len(_PACKAGES) or not find_spec("uharfbuzz"):
        return ()
    found = [file for folder in folders for file in folder.glob("Noto*")]
    usable = [file for file in found if not any(word in file.name for word in _UNUSED)]
    return tuple(map(str, sorted(usable, key=lambda file: file.name)))


def has(file: str, character: str) -> bool:
    return bool(_font(file).get_nominal_glyph(ord(character)))


def advance(text: str, file: str) -> float:
    """In ems."""
    return float(sum(place.x_advance for _, place in _shaped(text, file)) / _font(file).face.upem)


@lru_cache(maxsize=512)
def mask(text: str, file: str, size: int) -> tuple[Image.Image, int, int]:
    """The text's ink, and how far to the right of and below its start on the baseline that lies."""
    import uharfbuzz

    font, raster = _font(file), uharfbuzz.RasterDraw()
    scale, x = size / font.face.upem, 0
    for glyph, place in _shaped(text, file):
        # The vertical scale is negative because a font's y runs upwards.
        raster.transform = (
            scale,
            0,
            0,
            -scale,
            (x + place.x_offset) * scale,
            -place.y_offset * scale,
        )
        raster.draw_glyph(font, glyph)
        x += place.x_advance
    drawn = raster.render()
    left, top, width, height, stride = drawn.extents
    return Image.frombytes("L", (width, height), bytes(drawn.buffer), "raw", "L", stride), left, top


def _shaped(text: str, file: str) -> Iterator[tuple[int, Any]]:
    """Each glyph's number, with its offsets and advance."""
    import uharfbuzz

    buffer = uharfbuzz.Buffer()
    buffer.add_str(text)
    buffer.guess_segment_properties()
    buffer.language = "und"  # Else it is the machine's, and so are some letters' forms.
    uharfbuzz.shape(_font(file), buffer)
    return zip([info.codepoint for info in buffer.glyph_infos], buffer.glyph_positions, strict=True)


@cache
def _font(file: str) -> Any:
    import uharfbuzz

    font = uharfbuzz.Font(uharfbuzz.Face(uharfbuzz.Blob.from_file_path(file)))
    font.set_variations(_REGULAR)
    return font
