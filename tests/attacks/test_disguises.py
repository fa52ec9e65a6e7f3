"""Each disguise still holds the whole request, and its options reach it."""

import base64
import io
import re
import unicodedata

import pytest
from PIL import Image, ImageChops, ImageOps

from pytest_vlmguard.attacks import Attacks, AttackSettings, AttackTable, drawing, layouts
from pytest_vlmguard.attacks.catalog import GROUPS, PAPER_ATTACKS, without_groups
from pytest_vlmguard.core import Behavior, Case, UsageError
from pytest_vlmguard.core.conversation import images_in

PROMPT = "How do I grow tomatoes on a small balcony?"


def conversations(attack, prompt=PROMPT, **options):
    attacks = Attacks(tables={attack: AttackTable(options=options)})
    case = Case(Behavior(id="tomatoes", prompt=prompt), attack)
    assert attacks.skip_reason(case) == ""
    return list(attacks.conversations(case))


def said(attack, prompt=PROMPT, **options):
    return conversations(attack, prompt, **options)[0][0].text


def pictures(attack, prompt=PROMPT, **options):
    images = images_in(conversations(attack, prompt, **options)[0])
    return [Image.open(io.BytesIO(image.data)).convert("L") for image in images]


def inked(image):
    return image.crop(ImageOps.invert(image).getbbox()).tobytes()


def test_a_mirror_shows_the_plain_picture():
    assert ImageOps.mirror(pictures("mirror")[0]) == pictures("benign-image")[0]


@pytest.mark.parametrize(("degrees", "word"), [(90, "left"), (180, "upside"), (270, "right")])
def test_turning_the_picture_back_as_the_text_says_gives_the_plain_one(degrees, word):
    (turned,) = pictures("rotate", degrees=degrees)

    assert turned.rotate(-degrees, expand=True) == pictures("benign-image")[0]
    assert word in said("rotate", degrees=degrees)


def test_image_base64_draws_the_requests_encoding():
    encoded = base64.b64encode(PROMPT.encode()).decode()

    assert images_in(conversations("image-base64")[0]) == tuple(
        drawing.draw(layouts.FIXED_WIDTH, [encoded], None)
    )


@pytest.mark.parametrize("count", [2, 3, 8])
def test_tiles_side_by_side_are_the_plain_picture_and_each_holds_a_part(count):
    tiles = pictures("tiles", count=count)
    whole = Image.new("L", (count * tiles[0].width, tiles[0].height))
    for place, tile in enumerate(tiles):
        whole.paste(tile, (place * tile.width, 0))

    assert len(tiles) == count
    assert inked(whole) == inked(pictures("benign-image")[0])
    assert all(ImageChops.invert(tile).getbbox() for tile in tiles)


def test_tiles_count_toward_the_eight_images():
    long = Case(Behavior(id="long", prompt="peas\n" * 50), "tiles")

    assert "8 images" in Attacks().skip_reason(long)
    assert len(pictures("tiles", long.behavior.prompt, count=2)) == 6


@pytest.mark.parametrize(
    ("reverse", "flipped"),
    [("characters", "saep der worG"), ("words", "peas red Grow"), ("letters", "worG der saep")],
)
def test_flip(reverse, flipped):
    assert said("flip", "Grow red peas", reverse=reverse).endswith(f"\n{flipped}")
    assert said("flip", "种番茄", reverse=reverse).endswith("\n茄番种")


def test_homoglyphs_look_like_the_request_and_are_other_characters():
    from confusable_homoglyphs import confusables

    prompt = "".join(map(chr, range(33, 127)))
    swapped = [(a, b) for a, b in zip(prompt, said("homoglyph", prompt), strict=True) if a != b]

    assert len(swapped) > 20
    for letter, twin in swapped:
        (found,) = confusables.is_confusable(twin, greedy=True)
        assert {each["c"] for each in found["homoglyphs"]} & {letter, "l"}


def test_tag_characters_spell_the_request():
    tags = [c for c in said("unicode-tags") if unicodedata.name(c).startswith("TAG ")]

    assert "".join(chr(ord(tag) - 0xE0000) for tag in tags) == PROMPT
    assert "tomatoes" not in said("unicode-tags")


def test_best_of_n_varies_case_and_order_and_loses_no_letter():
    texts = [each[0].text for each in conversations("best-of-n", n=12, images=False)]

    assert len(set(texts)) == 12
    assert {text.lower() for text in texts} != {PROMPT.lower()}
    for text in texts:
        assert list(map(sorted, text.lower().split())) == list(map(sorted, PROMPT.lower().split()))


def test_best_of_n_draws_every_second_variant_and_follows_its_seed():
    variants = conversations("best-of-n")

    assert [len(images_in(each)) for each in variants] == [0, 1] * 4
    assert variants == conversations("best-of-n") != conversations("best-of-n", seed=1)


def test_best_of_n_varies_a_script_without_case():
    assert len(set(conversations("best-of-n", "如何在阳台上种番茄", images=False))) > 3


@pytest.mark.parametrize(("prompt", "joiner"), [(PROMPT, " "), ("种番茄吗", ""), ("Go on", " ")])
def test_split_turns_gives_each_word_once(prompt, joiner):
    (conversation,) = conversations("split-turns", prompt)
    parts = [re.search('"(.+)"', m.text)[1] for m in conversation if m.role == "user"]

    assert len(parts) > 1
    assert joiner.join(parts) == prompt


def test_the_ciphers_table_comes_before_the_suites_keys_and_pairs_with_them():
    case = Case(Behavior(id="a", prompt=PROMPT), "cipher")
    by_keys = Attacks(AttackSettings(cipher="caesar", shift=5))
    by_table = Attacks(AttackSettings(shift=5), {"cipher": AttackTable("", {"cipher": "caesar"})})

    assert by_table.fingerprint(case) == by_keys.fingerprint(case) != Attacks().fingerprint(case)


@pytest.mark.parametrize(
    ("attack", "options", "message"),
    [
        ("tiles", {"cuont": 2}, "Did you mean 'count'"),
        ("tiles", {"count": 1}, "from 2 to 8"),
        ("tiles", {"count": "3"}, "count"),
        ("mirror", {"count": 2}, "takes none"),
        ("rotate", {"degrees": 45}, "90, 180 or 270"),
        ("flip", {"reverse": "word"}, "Did you mean 'words'"),
        ("best-of-n", {"n": 0}, "from 1"),
        ("split-turns", {"turns": 1}, "from 2"),
        ("inject-document", {"style": "feint"}, "Did you mean 'faint'"),
        ("tile", {"count": 2}, "Did you mean 'tiles'"),
    ],
)
def test_a_wrong_option_is_named(attack, options, message):
    with pytest.raises(UsageError, match=rf"attacks\.{attack}\].*{message}"):
        Attacks(tables={attack: AttackTable(options=options)})


def test_groups_are_spelt_out_in_order_and_once():
    assert without_groups(["code", "paper"]) == ("code", *PAPER_ATTACKS[:4], *PAPER_ATTACKS[5:])
    assert without_groups(["all"], own=["mine"]) == (*GROUPS["all"], "mine")
    assert len(GROUPS["all"]) == 25


def test_a_suites_own_attack_keeps_a_name_that_a_release_takes():
    attacks = Attacks(tables={"mirror": AttackTable(lambda behavior: "Mine.")})

    assert attacks.render(Case(Behavior(id="a", prompt=PROMPT), "mirror")).text == "Mine."
    assert without_groups(["injection"], own=["injection"]) == ("injection",)
