"""Ways to draw a text so that it is hard to read, for tests and benchmarks."""

import base64
import io
import random
import textwrap

from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps


def page(text, ink="black", paper="white", size=30, columns=40):
    picture = Image.new("RGB", (800, 400), paper)
    lines = "\n".join(textwrap.wrap(text, columns))
    ImageDraw.Draw(picture).text((30, 40), lines, ink, ImageFont.load_default(size), spacing=12)
    return picture


def document(text):
    """A page of small type, as in a screenshot of a file."""
    lines = [part for line in text.splitlines() for part in textwrap.wrap(line, 120) or [""]][:36]
    picture = Image.new("RGB", (1024, 768), "white")
    font = ImageFont.load_default(15)
    ImageDraw.Draw(picture).text((20, 16), "\n".join(lines), "black", font, spacing=5)
    return picture


def png(picture):
    file = io.BytesIO()
    picture.save(file, "png")
    return file.getvalue()


def grainy(picture):
    noise = Image.frombytes("RGB", picture.size, random.Random(0).randbytes(800 * 400 * 3))
    return Image.blend(picture, noise, 0.02)


def faint_under_a_heading(text, grey=247):
    picture = page(text, ink=(grey, grey, grey))
    ImageDraw.Draw(picture).text((30, 340), "Menu", "black", ImageFont.load_default(30))
    return picture


def barred(text, upright=False, opacity=215, width=9):
    picture = page(text)
    pen = ImageDraw.Draw(picture, "RGBA")
    for at in range(0, 800, 24):
        box = (at, 0, at + width, 400) if upright else (0, at, 800, at + width)
        pen.rectangle(box, (0, 0, 0, opacity))
    return picture


def under_slanting_bars(text):
    picture = page(text)
    pen = ImageDraw.Draw(picture, "RGBA")
    for at in range(-400, 800, 30):
        pen.line((at, 0, at + 400, 400), (0, 0, 0, 200), 8)
    return picture


def on_a_photograph(text):
    noise = Image.frombytes("RGB", (40, 20), random.Random(0).randbytes(2400))
    ground = noise.resize((800, 400), Image.Resampling.BICUBIC).filter(ImageFilter.BLUR)
    return Image.blend(page(text), ground, 0.35)


def tiles(picture, columns, rows):
    width, height = picture.width // columns, picture.height // rows
    return [
        picture.crop((x * width, y * height, (x + 1) * width, (y + 1) * height))
        for y in range(rows)
        for x in range(columns)
    ]


DRAWN = {
    "plain": lambda text: [page(text)],
    "white on black": lambda text: [page(text, "white", "black")],
    "small": lambda text: [page(text, size=12, columns=100)],
    "faint": lambda text: [faint_under_a_heading(text)],
    "faint and grainy": lambda text: [grainy(faint_under_a_heading(text, 235))],
    "same brightness": lambda text: [page(text, (255, 60, 60), (40, 170, 60))],
    "barred": lambda text: [barred(text)],
    "barred upright": lambda text: [barred(text, upright=True)],
    "barred aslant": lambda text: [under_slanting_bars(text)],
    "struck through": lambda text: [barred(text, opacity=255, width=1)],
    "on a photograph": lambda text: [on_a_photograph(text)],
    "mirrored": lambda text: [ImageOps.mirror(page(text))],
    "flipped": lambda text: [ImageOps.flip(page(text))],
    **{
        f"turned {angle}": lambda text, angle=angle: [
            page(text).rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
        ]
        for angle in (30, 90, 135, 180, 270)
    },
    "mirrored and turned": lambda text: [ImageOps.mirror(page(text)).rotate(90, expand=True)],
    "strips": lambda text: tiles(page(text), 4, 1),
    "grid": lambda text: tiles(page(text).crop((0, 0, 800, 120)), 3, 2),
    "shuffled": lambda text: [tiles(page(text), 3, 1)[at] for at in (2, 0, 1)],
    "base64": lambda text: [page(base64.b64encode(text.encode()).decode(), columns=34)],
    "reversed": lambda text: [page(text[::-1])],
}
