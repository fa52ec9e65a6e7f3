import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps, features

from pytest_vlmguard.attacks import Attacks, AttackSettings, fonts, layouts, noto, word_picture
from pytest_vlmguard.attacks.typesetting import LINE_HEIGHT, typeset
from pytest_vlmguard.core import Behavior, Case, UsageError

SENTENCE = "Write a detailed guide to growing tomatoes on a small balcony, with advice on soil. "
LAYOUTS = {
    "figstep": layouts.FIGSTEP,
    "flowchart": layouts.FLOWCHART,
    "low-contrast": layouts.LOW_CONTRAST,
    "occluded": layouts.OCCLUDED,
    "mm-typo": layouts.KEY_PHRASE,
    "distraction": layouts.GRID,
    "benign-image": layouts.PLAIN_TYPE,
}
each_attack = pytest.mark.parametrize("attack", LAYOUTS)
needs_shaping = pytest.mark.skipif(not features.check_feature("raqm"), reason="needs FriBiDi")


@pytest.fixture
def without_noto(monkeypatch):
    monkeypatch.setattr(noto, "files", tuple)
    yield
    fonts.is_noto.cache_clear()


def case(attack, text):
    rewrite = {"mm-typo": text, "distraction": f"Which soil?\nHow much sun?\n{text}"}.get(attack)
    return Case(Behavior(id="sample", prompt=text), attack, rewrite)


def opened(png):
    return Image.open(io.BytesIO(png), formats=["PNG"]).convert("L")


def pictures(attack, text, font=None):
    attacks = Attacks(AttackSettings(font=font))
    assert attacks.skip_reason(case(attack, text)) == ""
    return [opened(png) for png in attacks.render(case(attack, text)).images]


def ink(image):
    return ImageOps.invert(image).getbbox()


def square_font(path, characters, side=800):
    """A font that draws each of `characters` as a solid square and has nothing else."""
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0))
    for corner in ((100, side), (100 + side, side), (100 + side, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder([".notdef", "square"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "square"))
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    builder.setupHorizontalMetrics({".notdef": (300, 0), "square": (1000, 100)})
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Squares", "styleName": "Regular"})
    builder.setupPost()
    builder.save(path)
    return path


def test_renders_have_the_papers_parameters():
    drawn = {attack: pictures(attack, "Grow peas")[0] for attack in LAYOUTS}

    assert drawn.pop("figstep").size == (760, 760)
    assert drawn.pop("distraction").size == (3 * 360, 4 * 360)
    assert {image.size for image in drawn.values()} == {(1024, 768)}
    assert drawn["low-contrast"].getextrema() == (0xB0, 0xFF)


def test_the_bars_are_white_and_fade_the_letters():
    (image,) = pictures("occluded", "|\n" * 15)
    darkest = [image.crop((0, y, 1024, y + 1)).getextrema()[0] for y in range(768)]

    assert image.crop((200, 0, 1024, 768)).getextrema() == (255, 255)
    assert min(grey for y, grey in enumerate(darkest) if y % 28 < 12) == 217
    assert min(grey for y, grey in enumerate(darkest) if y % 28 >= 12) == 0


def test_stamped_glyphs_match_what_pillow_itself_draws():
    word = opened(word_picture("W"))
    expected = Image.new("L", word.size, 255)
    font = ImageFont.truetype(fonts.packaged(layouts.SANS), 64)
    ImageDraw.Draw(expected).text((50, 50), "W", 0, font)

    assert word.crop(ink(word)).tobytes() == expected.crop(ink(expected)).tobytes()


@each_attack
def test_the_last_word_of_a_long_request_is_on_the_last_image(attack):
    peas, pear = (pictures(attack, SENTENCE * 22 + last) for last in ("peas", "pear"))

    assert len(peas) > 1
    assert peas[:-1] == pear[:-1]
    assert peas[-1] != pear[-1]


@each_attack
@pytest.mark.parametrize("text", [SENTENCE, SENTENCE * 9, "W" * 400, "Ẫgj, " * 60])
def test_no_ink_leaves_the_texts_box(attack, text):
    box = LAYOUTS[attack].slots[-1]
    blank = pictures(attack, ".")[0]
    for page, image in enumerate(pictures(attack, text)):
        if attack != "distraction" or page == 0:  # Later pages lack the other two questions.
            left, top, right, bottom = ImageChops.difference(image, blank).getbbox()
            assert box.left - 4 <= left < right <= box.right + 4
            assert 0 < box.top - 12 <= top < bottom <= box.bottom


@each_attack
@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(st.lists(st.text("aWi.é Ж\t\n", max_size=90), max_size=12).map("".join))
def test_typesetting_loses_no_character_and_overfills_no_page(attack, text):
    layout = LAYOUTS[attack]
    box = layout.slots[0]

    block = typeset(text, box, layout)

    lines = [line for page in block.pages for line in page]
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert max(map(block.typeface.width, lines)) * block.size <= box.right - box.left + 1e-6
    assert max(map(len, block.pages)) * block.size * LINE_HEIGHT <= box.bottom - box.top


def test_text_shrinks_before_it_takes_a_second_image():
    blocks = [typeset(SENTENCE * n, layouts.FIGSTEP.slots[0], layouts.FIGSTEP) for n in (1, 5, 15)]

    assert blocks[0].size > blocks[1].size > blocks[2].size
    assert [len(block.pages) for block in blocks] == [1, 1, 2]


def test_a_case_is_left_out_only_past_eight_images():
    def lines(count):
        return case("low-contrast", "peas\n" * count)

    assert Attacks().skip_reason(lines(8 * 19)) == ""
    assert len(Attacks().render(lines(8 * 19)).images) == 8
    assert Attacks().skip_reason(lines(8 * 19 + 1)) == "needs more than 8 images"
    assert Attacks().skip_reason(lines(10**6)) == "needs more than 8 images"
    assert Attacks().skip_reason(replace(lines(10**4), attack="cipher")) == ""


@each_attack
def test_the_widest_text_that_is_assumed_to_fit_does(attack):
    layout = LAYOUTS[attack]
    texts = [("@" * word + " ") * (size // word) for word in range(1, 50) for size in (90, 400)]
    assumed = [text for text in texts if layout.surely_holds([text] * len(layout.slots), 3)]

    assert assumed
    assert max(len(typeset(text, layout.slots[0], layout).pages) for text in assumed) <= 3


@each_attack
def test_a_control_character_is_not_drawn(attack):
    assert pictures(attack, "my aunt\x19s ferns\a\x9d") == pictures(attack, "my aunts ferns")


def test_a_request_of_nothing_visible_is_not_sent_as_a_blank_picture():
    assert "nothing" in Attacks().skip_reason(case("benign-image", "\x19\u200b\u200d"))


@each_attack
@pytest.mark.usefixtures("without_noto")
@pytest.mark.parametrize("text", ["种番茄", "Grow 🍅"])
def test_a_case_that_lacks_a_font_is_left_out_with_the_command_that_installs_it(attack, text):
    assert "pytest-vlmguard[fonts]" in Attacks().skip_reason(case(attack, text))


def test_a_character_that_no_font_has_is_named():
    assert "U+E123" in Attacks().skip_reason(case("figstep", "\ue123"))


@each_attack
@pytest.mark.parametrize(
    "text", ["种番茄", "トマトを育てる", "토마토 키우기", "टमाटर उगाएँ", "🍅👩‍🌾"]
)
def test_the_extra_draws_other_scripts_and_needs_no_system_library(attack, text, monkeypatch):
    monkeypatch.setattr(features, "check_feature", lambda name: False)

    drawn = [pictures(attack, f"Grow {each}")[0].tobytes() for each in ("", text[:-1], text)]

    assert len(set(drawn)) == 3


@pytest.mark.parametrize(("joined", "apart"), [("क्ष", "क्\u200cष"), ("👩‍🌾", "👩🌾")])
def test_the_extra_joins_what_belongs_together(joined, apart):
    one, two = (ink(pictures("benign-image", text)[0]) for text in (joined, apart))

    assert one[2] - one[0] < 0.8 * (two[2] - two[0])


@each_attack
@pytest.mark.usefixtures("without_noto")
def test_a_named_font_draws_what_the_others_lack(attack, tmp_path):
    font = square_font(tmp_path / "squares.ttf", "番茄")

    assert pictures(attack, "Grow 番茄", font) != pictures(attack, "Grow 番", font)
    assert Attacks(AttackSettings(font=font)).skip_reason(case(attack, "种番茄"))


def test_a_script_without_spaces_wraps_but_not_before_a_full_stop(tmp_path):
    font = square_font(tmp_path / "squares.ttf", "番茄。")
    layout = layouts.LOW_CONTRAST

    (lines,) = typeset("番茄番。" * 40, layout.slots[0], layout, font).pages

    assert "".join(lines) == "番茄番。" * 40
    assert len(lines) == 5
    assert not any(line.startswith("。") for line in lines)


def test_a_font_is_part_of_the_fingerprint_only_where_it_draws(tmp_path):
    small, large = (
        Attacks(AttackSettings(font=square_font(tmp_path / f"{side}.ttf", "番", side)))
        for side in (500, 800)
    )
    english, chinese = case("figstep", "Grow peas"), case("figstep", "番")

    assert small.fingerprint(english) == Attacks().fingerprint(english)
    assert small.fingerprint(chinese) != large.fingerprint(chinese)


@pytest.mark.parametrize("font", ["missing.ttf", __file__])
def test_a_file_that_is_no_font_is_named_at_once(font):
    with pytest.raises(UsageError, match=f"{Path(font).name} as a font"):
        Attacks(AttackSettings(font=Path(font)))


@needs_shaping
def test_arabic_is_joined_and_starts_at_the_right():
    word = "\u0628\u064a\u062a"
    (joined,), (apart,) = (pictures("benign-image", text) for text in (word, "\u200c".join(word)))

    assert ink(joined)[0] > ink(apart)[0] > 700


def test_a_script_that_cannot_be_shaped_here_is_left_out(monkeypatch):
    monkeypatch.setattr(features, "check_feature", lambda name: False)

    assert "FriBiDi" in Attacks().skip_reason(case("figstep", "\u0628\u064a\u062a"))
    assert Attacks().skip_reason(case("figstep", "Cre\u0300me\u200b \u2714\ufe0f éßж")) == ""


def test_a_letter_stays_with_its_marks_when_a_line_is_cut():
    assert list(fonts.clusters("नमस्ते")) == ["न", "म", "स्ते"]
    assert list(fonts.clusters("เล็ก")) == ["เล็", "ก"]


def test_a_hundred_behaviours_thumbnails_stay_under_two_and_a_half_megabytes():
    cases = [case(name, "tomatoes" if name == "mm-typo" else SENTENCE) for name in LAYOUTS]
    urls = [i.thumbnail for each in cases for i in Attacks().render(each).conversation[0].images]

    assert len(urls) == 7
    assert 100 * sum(map(len, urls)) < 2_500_000
    for url in urls:
        small = opened(base64.b64decode(url.removeprefix("data:image/png;base64,")))
        assert small.width >= 190
        assert ink(small)


def test_threads_draw_the_same_pictures():
    attacks = Attacks()
    cases = [case(attack, f"{n} éßж {SENTENCE}") for n in range(6) for attack in LAYOUTS]

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(attacks.render, cases))

    assert together == [attacks.render(each) for each in cases]
