"""From a layout and its texts to PNG files and their thumbnails."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from pytest_vlmguard.attacks import fonts, noto
from pytest_vlmguard.attacks.layouts import LINE_HEIGHT, TINTED, Layout, Line, Shape
from pytest_vlmguard.attacks.png import indexed_png
from pytest_vlmguard.attacks.typesetting import Block, typeset
from pytest_vlmguard.core.conversation import Image as Picture
from pytest_vlmguard.core.images import data_url

_BASELINE = 0.95  # Ems below the top of a line.
_LEGIBLE = 12  # The size of type to aim for in a thumbnail.
_NARROWEST_STRIP = 64  # Some models refuse an image that is smaller than their patches.

_Colour = tuple[int, int, int]


def count_pages(layout: Layout, texts: Sequence[str], font: Path | None) -> int:
    return max(len(block.pages) for block in _blocks(layout, texts, font))


def draw(layout: Layout, texts: Sequence[str], font: Path | None) -> list[Picture]:
    blocks = _blocks(layout, texts, font)
    type_size = min(block.size for block in blocks)
    pictures = []
    for page in range(max(len(block.pages) for block in blocks)):
        image = _backdrop(layout).copy()
        for block in blocks:
            if page < len(block.pages):
                _write(image, block, block.pages[page], layout)
        for part in _finished(image, layout):
            thumbnail = _thumbnail(part, type_size, layout)
            pictures.append(Picture(indexed_png(part, _palette(layout.tint)), thumbnail))
    return pictures


def _finished(image: Image.Image, layout: Layout) -> list[Image.Image]:
    """A page veiled, mirrored, turned or cut, as its layout says."""
    for veil in layout.veils:
        image.paste(image.crop(veil.box).point(_faded(veil.grey)), veil.box)
    if layout.mirrored:
        image = ImageOps.mirror(image)
    if layout.degrees:
        image = image.rotate(layout.degrees, expand=True)
    if not layout.cuts:
        return [image]
    # The margins are even, so that the cuts fall in the text however short it is.
    left, top, right, bottom = ImageOps.invert(image).getbbox() or layout.slots[0]
    width = max(-(-(right + left) // layout.strips), _NARROWEST_STRIP)
    page = Image.new("L", (width * layout.strips, bottom + top), 255)
    page.paste(image)
    return [page.crop((x, 0, x + width, page.height)) for x in range(0, page.width, width)]


@cache
def _faded(black: int) -> list[int]:
    return [black + (255 - black) * grey // 255 for grey in range(256)]


def _thumbnail(image: Image.Image, type_size: int, layout: Layout) -> str:
    """As small as leaves the type legible, in a few shades from the darkest ink to white."""
    bits, darkest = (4, 0) if layout.printed else (2, layout.ink)
    levels, shades = _shades(2**bits - 1, darkest, layout.tint)
    small = image.reduce(min(max(type_size // _LEGIBLE, 2), 4)).point(levels)
    return data_url(indexed_png(small, shades, bits))


@lru_cache(maxsize=64)
def _shades(last: int, darkest: int, tint: _Colour | None) -> tuple[list[int], bytes]:
    """The number of the shade for each grey, and the palette of those shades."""
    levels = [round(last * max(grey - darkest, 0) / (255 - darkest)) for grey in range(256)]
    greys = [darkest + (255 - darkest) * level // last for level in range(last + 1)]
    return levels, b"".join(_palette(tint)[3 * grey : 3 * grey + 3] for grey in greys)


@lru_cache(maxsize=64)
def _palette(tint: _Colour | None) -> bytes:
    """From black through the tint to white, so that a coloured page is drawn as a grey one."""
    middles = tint or (TINTED,) * 3
    darker = [middle * grey // TINTED for grey in range(TINTED) for middle in middles]
    steps = 255 - TINTED
    lighter = [m + (255 - m) * step // steps for step in range(steps + 1) for m in middles]
    return bytes(darker + lighter)


def _blocks(layout: Layout, texts: Sequence[str], font: Path | None) -> list[Block]:
    return [typeset(text, box, layout, font) for text, box in zip(texts, layout.slots, strict=True)]


@lru_cache(maxsize=32)
def _backdrop(layout: Layout) -> Image.Image:
    image = Image.new("L", layout.canvas, 255)
    for shape in layout.shapes:
        _draw_shape(ImageDraw.Draw(image), shape)
    for box, label in layout.labels:
        block = typeset(label, box, layout)
        _write(image, block, block.pages[0], layout)
    for line in layout.printed:
        _print(ImageDraw.Draw(image), line, fonts.packaged(layout.face))
    return image


def _print(pen: ImageDraw.ImageDraw, line: Line, file: str) -> None:
    mask = _line_mask(line.text, file, line.size)
    width = mask.width - 2 * line.size
    left = line.x - {"left": 0, "middle": width // 2, "right": width}[line.align]
    pen.bitmap((left - line.size, line.baseline - line.size), mask, line.grey)


@lru_cache(maxsize=512)  # Most lines recur from one document to the next.
def _line_mask(text: str, file: str, size: int) -> Image.Image:
    """A line that starts an em from the left and from the top."""
    typeface = fonts.Typeface((file,))
    mask = Image.new("L", (round((typeface.width(text) + 2) * size), round(size * LINE_HEIGHT) + 1))
    _write_line(ImageDraw.Draw(mask), text, (size, size), typeface, size, 255)
    return mask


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
        _write_line(pen, line, (x, y), typeface, size, layout.ink)
        y += size * LINE_HEIGHT


def _write_line(
    pen: ImageDraw.ImageDraw,
    line: str,
    start: tuple[float, float],
    typeface: fonts.Typeface,
    size: int,
    ink: int,
) -> None:
    x, y = start
    for text, file, direction in typeface.pieces(line):
        if direction:
            font = fonts.load(file, size, True)
            pen.text((x, y), text, ink, font, anchor="ls", direction=direction)
        elif text != " ":
            mask, left, top = (noto.mask if fonts.is_noto(file) else _glyph)(text, file, size)
            pen.bitmap((round(x) + left, round(y) + top), mask, ink)
        x += fonts.advance(text, file, direction) * size


@lru_cache(maxsize=4096)
def _glyph(character: str, file: str, size: int) -> tuple[Image.Image, int, int]:
    """Stamping a kept glyph is many times faster than having FreeType draw it again."""
    font = fonts.load(file, size)
    left, top, right, bottom = map(int, font.getbbox(character, anchor="ls"))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), character, 255, font, anchor="ls")
    return mask, left, top
