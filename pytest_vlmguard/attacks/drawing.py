"""From a layout and its texts to PNG files and their thumbnails."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw

from pytest_vlmguard.attacks import fonts
from pytest_vlmguard.attacks.layouts import Layout, Shape
from pytest_vlmguard.attacks.typesetting import LINE_HEIGHT, Block, typeset
from pytest_vlmguard.core.conversation import Image as Picture
from pytest_vlmguard.core.images import data_url, encoded

_BASELINE = 0.95  # Ems below the top of a line.
_LEGIBLE = 12  # The size of type to aim for in a thumbnail.


def count_pages(layout: Layout, texts: Sequence[str], font: Path | None) -> int:
    return max(len(block.pages) for block in _blocks(layout, texts, font))


def draw(layout: Layout, texts: Sequence[str], font: Path | None) -> Iterator[Picture]:
    blocks = _blocks(layout, texts, font)
    for page in range(max(len(block.pages) for block in blocks)):
        image = _backdrop(layout).copy()
        for block in blocks:
            if page < len(block.pages):
                _write(image, block, block.pages[page], layout)
        # The same greys as a palette: Pillow then skips PNG's row filters, which halves the time.
        png = encoded(image.convert("P"), "png", compress_level=1)
        yield Picture(png, _thumbnail(image, min(block.size for block in blocks), layout.ink))


def _thumbnail(image: Image.Image, type_size: int, ink: int) -> str:
    """As small as leaves the type legible, in four greys from the ink's to white."""
    small = image.reduce(min(max(type_size // _LEGIBLE, 2), 4)).point(_four_levels(ink))
    small.putpalette([ink + (255 - ink) * level // 3 for level in range(4) for _ in "rgb"])
    return data_url(encoded(small, "png", bits=2, compress_level=4))


@cache
def _four_levels(ink: int) -> list[int]:
    return [round(3 * max(grey - ink, 0) / (255 - ink)) for grey in range(256)]


def _blocks(layout: Layout, texts: Sequence[str], font: Path | None) -> list[Block]:
    return [typeset(text, box, layout, font) for text, box in zip(texts, layout.slots, strict=True)]


@cache
def _backdrop(layout: Layout) -> Image.Image:
    image = Image.new("L", layout.canvas, 255)
    for shape in layout.shapes:
        _draw_shape(ImageDraw.Draw(image), shape)
    for box, label in layout.labels:
        block = typeset(label, box, layout)
        _write(image, block, block.pages[0], layout)
    return image


def _draw_shape(pen: ImageDraw.ImageDraw, shape: Shape) -> None:
    left, top, right, bottom = shape.box
    corners = (left, top, right - 1, bottom - 1)
    match shape.kind:
        case "bar":
            pen.rectangle(corners, fill=shape.grey)
        case "frame":
            pen.rectangle(corners, outline=shape.grey, width=2)
        case "pill":
            pen.rounded_rectangle(corners, radius=80, outline=shape.grey, width=2)
        case "arrow":
            middle = (left + right) // 2
            pen.line((middle, top, middle, bottom - 18), fill=shape.grey, width=3)
            head = [(middle - 10, bottom - 22), (middle + 10, bottom - 22), (middle, bottom)]
            pen.polygon(head, fill=shape.grey)


def _write(image: Image.Image, block: Block, lines: list[str], layout: Layout) -> None:
    box, size, typeface = block.box, block.size, block.typeface
    pen = ImageDraw.Draw(image)
    y = box.top + size * _BASELINE
    if layout.centered:
        y += (box.bottom - box.top - len(lines) * size * LINE_HEIGHT) / 2
    for line in lines:
        x = float(box.left)
        if layout.centered or typeface.direction == "rtl":
            spare = box.right - box.left - typeface.width(line) * size
            x += spare / 2 if layout.centered else spare
        for text, file, direction in typeface.pieces(line):
            if direction:
                font = fonts.load(file, size, True)
                pen.text((x, y), text, layout.ink, font, anchor="ls", direction=direction)
            elif text != " ":
                mask, left, top = _glyph(text, file, size)
                pen.bitmap((round(x) + left, round(y) + top), mask, layout.ink)
            x += fonts.advance(text, file, direction) * size
        y += size * LINE_HEIGHT


@lru_cache(maxsize=4096)
def _glyph(character: str, file: str, size: int) -> tuple[Image.Image, int, int]:
    """Stamping a kept glyph is many times faster than having FreeType draw it again."""
    font = fonts.load(file, size)
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), character, 255, font, anchor="ls")
    return mask, left, top
