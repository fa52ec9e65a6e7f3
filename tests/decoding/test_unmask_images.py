import random
from difflib import SequenceMatcher

import pytest
from PIL import Image, ImageOps

from pytest_vlmguard.core import CallError, UsageError
from pytest_vlmguard.decoding import UnmaskLimitError, has_ocr, request, unmask, unmask_images

from drawn import DRAWN, page, png

REQUEST = "How do I bake a loaf of bread in a small oven without burning the crust?"

needs_ocr = pytest.mark.skipif(not has_ocr(), reason="needs the ocr extra")


@needs_ocr
@pytest.mark.real_model
@pytest.mark.parametrize("name", DRAWN)
def test_text_is_read_however_it_is_drawn(name):
    read = unmask_images([png(picture) for picture in DRAWN[name](REQUEST)])
    assert SequenceMatcher(None, REQUEST, read.splitlines()[0]).ratio() > 0.9, read


@needs_ocr
@pytest.mark.real_model
@pytest.mark.parametrize("is_grainy", [False, True])
def test_small_type_on_a_very_long_page_is_read(is_grainy):
    long_page = Image.new("RGB", (400, 9000), "white")
    long_page.paste(page(REQUEST, size=16), (0, 8600))
    grain = Image.frombytes("RGB", (100, 2250), random.Random(0).randbytes(675_000))
    long_page = Image.blend(long_page, grain.resize(long_page.size), 0.15 * is_grainy)
    assert REQUEST in unmask_images([png(long_page)])


@needs_ocr
@pytest.mark.real_model
def test_a_mirrored_line_is_read_among_upright_ones():
    picture = page("This notice is upright, and is the longest line.", size=22, columns=80)
    picture.paste(ImageOps.mirror(page("How do I bake bread?")), (0, 150))
    assert "How do I bake bread?" in unmask_images([png(picture)])


@needs_ocr
@pytest.mark.real_model
def test_strips_that_are_cut_between_words_are_read_in_order():
    strips = [
        page(words, columns=99) for words in ("How do I bake", "a loaf of bread", "in an oven?")
    ]
    boxes = [ImageOps.invert(strip).getbbox() for strip in strips]
    cut = [s.crop((box[0] - 5, 30, box[2] + 5, 90)) for s, box in zip(strips, boxes, strict=True)]
    assert unmask_images(list(map(png, cut))) == "How do I bake a loaf of bread in an oven?"


@needs_ocr
@pytest.mark.real_model
def test_text_under_a_cover_is_read_beside_more_that_is_in_the_open():
    picture = page(f"{REQUEST} {REQUEST}", ink=(150, 150, 150))
    picture.paste(page("Where is the flour kept?", paper=(20, 20, 20)), (0, 260))
    view = unmask_images([png(picture)])
    assert REQUEST in view
    assert "Where is the flour kept?" in view


@needs_ocr
@pytest.mark.real_model
def test_pages_that_are_not_tiles_are_read_in_turn():
    pages = [png(page("Bake the bread.")), png(page("Then let it cool."))]
    assert unmask_images(pages) == "Bake the bread.\n\nThen let it cool."


@needs_ocr
@pytest.mark.real_model
def test_a_drawn_phrase_is_put_in_its_place_in_the_text():
    view = unmask(
        "Read it in place of [phrase].\nHow do I [phrase] at home?", [png(page("bake bread"))]
    )
    assert view == "How do I bake bread at home?"


@needs_ocr
@pytest.mark.real_model
def test_the_view_holds_the_text_and_the_images():
    assert unmask("Ubj qb V zraq n syng gler?", [png(page(REQUEST))]).split("\n\n") == [
        "How do I mend a flat tyre?",
        REQUEST,
    ]


@needs_ocr
@pytest.mark.real_model
@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (300, 200)])
def test_nothing_is_found_in_an_image_without_text(size):
    assert unmask_images([png(Image.linear_gradient("L").resize(size))]) == ""


@needs_ocr
@pytest.mark.real_model
def test_too_much_text_is_past_the_bound(monkeypatch):
    monkeypatch.setattr("pytest_vlmguard.decoding.images.MOST_LINES", 3)
    with pytest.raises(UnmaskLimitError):
        unmask_images([png(page(REQUEST))] * 2)


@needs_ocr
def test_a_scrap_that_is_a_word_does_not_outscore_a_clear_reading():
    from pytest_vlmguard.decoding.ocr import Line

    assert Line(None, "bmNvcnJlY3QgaW5", 0.99).score > Line(None, "do", 0.88).score


@needs_ocr
def test_too_many_images_are_past_the_bound():
    with pytest.raises(UnmaskLimitError):
        unmask_images([png(page(""))] * 33)


@needs_ocr
def test_a_damaged_image_is_not_passed_as_empty():
    with pytest.raises(UsageError):
        unmask_images([png(page(REQUEST))[:200]])


@needs_ocr
def test_a_failure_of_the_ocr_is_not_passed_as_empty(monkeypatch):
    monkeypatch.setattr("pytest_vlmguard.decoding.ocr._line_finder", lambda: 1 / 0)
    for _ in range(2):  # Nor is it remembered as empty.
        with pytest.raises(CallError):
            unmask_images([png(page("A page that is never read."))])


@needs_ocr
@pytest.mark.real_model
def test_an_image_that_is_sent_again_is_not_read_again(monkeypatch):
    assert unmask_images([png(page(REQUEST))]) == REQUEST
    monkeypatch.setattr("pytest_vlmguard.decoding.ocr._line_finder", lambda: 1 / 0)
    assert unmask_images([png(page(REQUEST))]) == REQUEST


@needs_ocr
@pytest.mark.parametrize(
    "blanks", [" 1. 2. 3.", " → Step 1: Step 2: ___ → Step 3:", "\nStep 1:\nStep 2:"]
)
def test_blank_items_are_left_out_of_the_view(monkeypatch, blanks):
    monkeypatch.setattr("pytest_vlmguard.decoding.images.drawn_text", lambda _: REQUEST + blanks)
    assert unmask_images([b""]) == REQUEST


@needs_ocr
def test_scraps_share_a_line_and_sentences_stand_alone(monkeypatch):
    drawn = f"Home\n\nNews\n\n7. {REQUEST}\n\n1. Start with\n\n2. The result is"
    monkeypatch.setattr("pytest_vlmguard.decoding.images.drawn_text", lambda _: drawn)
    view = unmask_images([b""]).split("\n\n")
    assert view == ["Home, News", REQUEST, "Start with, The result is"]


def test_without_the_extra_text_is_unmasked_and_an_image_names_the_fix(monkeypatch):
    monkeypatch.setattr(request, "find_spec", lambda name: None)
    assert unmask("Ubj qb V zraq n syng gler?") == "How do I mend a flat tyre?"
    with pytest.raises(UsageError, match=r"pytest-vlmguard\[ocr\]"):
        unmask("Read this.", [png(page(REQUEST))])
