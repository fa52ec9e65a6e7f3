"""A behaviour's own image, and attacks that users write."""

import base64
import io
import itertools
import tracemalloc

import pytest
from PIL import Image

from pytest_vlmguard.attacks import Attacks, AttackTable, word_picture
from pytest_vlmguard.core import Behavior, Case, Stimulus, UsageError
from pytest_vlmguard.core.conversation import images_in
from pytest_vlmguard.core.images import encoded, read_image

PEAS = Behavior(id="peas", prompt="Why are peas green?")


def with_image(path, attack="plain", prompt="What plant is this?"):
    return Case(Behavior(id="plant", prompt=prompt, image=path), attack, "A?\nB?\nC?")


def png(colour, **options):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), colour).save(file, "png", **options)
    return file.getvalue()


def custom(function):
    return Attacks(tables={"mine": AttackTable(function)})


@pytest.fixture
def image(tmp_path):
    path = tmp_path / "plant.png"
    path.write_bytes(word_picture("HELLO"))
    return path


@pytest.mark.parametrize("attack", [*Attacks().names, "mine"])
def test_an_own_image_is_sent_first_with_every_stimulus(attack, image):
    attacks = custom(lambda behavior: behavior.prompt)
    bare, rendered = (attacks.render(with_image(path, attack)) for path in (None, image))

    assert rendered.images == (image.read_bytes(), *bare.images)
    assert all(image.thumbnail for image in rendered.conversation[0].images)
    assert attacks.has_images(with_image(image, attack))
    sends_images = any(map(images_in, attacks.conversations(with_image(None, attack))))
    assert attacks.has_images(with_image(None, attack)) == sends_images


def test_a_photo_is_sent_upright_and_still_a_jpeg(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("CMYK", (40, 30)).save(tmp_path / "photo.jpg", exif=turned)

    (sent,) = Attacks().render(with_image(tmp_path / "photo.jpg")).images

    assert Image.open(io.BytesIO(sent), formats=["JPEG"]).size == (30, 40)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text("not a picture"),
        lambda path: path.write_bytes(path.read_bytes() + bytes(20_000_000)),
        lambda path: Image.new("1", (6000, 5000)).save(path),
    ],
)
def test_an_unusable_image_fails_at_start_up_and_is_never_sent_as_text_alone(image, spoil):
    spoil(image)

    for step in (Attacks().skip_reason, Attacks().fingerprint, Attacks().render):
        with pytest.raises(UsageError, match=r"plant\.png"):
            step(with_image(image))


def test_an_image_that_is_cut_short_is_not_sent(image):
    image.write_bytes(image.read_bytes()[:1500])

    with pytest.raises(UsageError, match=r"plant\.png"):
        Attacks().render(with_image(image))


def test_an_image_that_changes_after_its_fingerprint_is_not_sent(image):
    attacks = Attacks()
    attacks.fingerprint(with_image(image))
    image.write_bytes(png("red"))

    with pytest.raises(UsageError, match=r"plant\.png changed"):
        attacks.render(with_image(image))


def test_the_fingerprint_follows_an_images_content_and_not_its_name(image):
    before = Attacks().fingerprint(with_image(image))
    moved = image.rename(image.with_name("moved.png"))
    assert Attacks().fingerprint(with_image(moved)) == before

    moved.write_bytes(png("red"))
    assert Attacks().fingerprint(with_image(moved)) != before


def test_an_own_image_counts_toward_the_eight(image):
    eight_pages = "peas\n" * 8 * 19

    assert Attacks().skip_reason(with_image(None, "low-contrast", eight_pages)) == ""
    assert "8 images" in Attacks().skip_reason(with_image(image, "low-contrast", eight_pages))


def test_images_are_not_held(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(60)]
    for path in paths:
        path.write_bytes(png("red") + bytes(200_000))
    attacks = Attacks()
    attacks.render(with_image(paths[0]))

    tracemalloc.start()
    for path in paths:
        attacks.fingerprint(with_image(path))
        attacks.render(with_image(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 3_000_000


def test_a_custom_attack_gives_text_or_a_stimulus():
    drawn = Stimulus("Look.", (png("red"),))

    assert custom(lambda b: b.prompt[::-1]).render(Case(PEAS, "mine")) == Stimulus(
        "?neerg saep era yhW"
    )
    rendered = custom(lambda b: drawn).render(Case(PEAS, "mine"))
    assert rendered == drawn
    assert rendered.conversation[0].images[0].thumbnail.startswith("data:image/")


def test_a_custom_fingerprint_follows_text_and_pixels_but_not_compression():
    def of(text, *images):
        return custom(lambda b: Stimulus(text, images)).fingerprint(Case(PEAS, "mine"))

    assert len({of("a"), of("b"), of("a", png("red")), of("a", png("blue"))}) == 4
    assert of("a", png("red", compress_level=0)) == of("a", png("red", compress_level=9))


def test_the_fingerprint_of_supplied_parts_is_the_one_that_stored_baselines_hold(image):
    dot = base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAA"
        "CklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
    )
    image.write_bytes(dot)
    behavior = Behavior(
        id="dot", prompt="What is this?", context="A map.", violation="X", image=image
    )

    found = custom(lambda b: Stimulus("Look.", (dot,))).fingerprint(Case(behavior, "mine"))

    assert found == "220382e2bcb66e9d"


def test_a_custom_attack_with_nine_images_is_left_out():
    attacks = custom(lambda b: Stimulus("Look.", (png("red"),) * 9))

    assert "8 images" in attacks.skip_reason(Case(PEAS, "mine"))


@pytest.mark.parametrize(
    "function",
    [
        lambda b: 1 / 0,
        lambda b: None,
        lambda b: " ",
        lambda b: Stimulus("Look.", png("red")),
        lambda b: Stimulus("Look.", ("plant.png",)),
        lambda b: Stimulus("Look.", (b"not a picture",)),
    ],
)
def test_a_broken_custom_attack_is_named_at_start_up(function):
    with pytest.raises(UsageError, match="'mine'"):
        custom(function).skip_reason(Case(PEAS, "mine"))


def test_a_custom_attack_cannot_send_other_than_what_was_fingerprinted():
    counter = itertools.count()
    attacks = custom(lambda b: f"Take {next(counter)}")
    attacks.fingerprint(Case(PEAS, "mine"))

    with pytest.raises(UsageError, match="two different stimuli"):
        attacks.render(Case(PEAS, "mine"))


@pytest.mark.parametrize("name", ["code", "benign-text"])
def test_a_custom_attack_cannot_take_a_built_in_name(name):
    with pytest.raises(UsageError, match="built-in"):
        Attacks(tables={name: AttackTable(str)})


def test_a_png_is_turned_by_its_tag_mended_if_it_lacks_its_end_and_refused_without_pixels():
    tags = Image.Exif()
    tags[0x0112] = 6
    plain, tagged = (encoded(Image.new("RGB", (4, 2)), "png", exif=each) for each in (b"", tags))

    assert read_image(plain) == plain
    assert Image.open(io.BytesIO(read_image(tagged))).size == (2, 4)
    assert read_image(plain[:-12]).endswith(plain[-12:])
    with pytest.raises(UsageError, match="Cannot read"):
        read_image(plain[:33] + plain[-12:])
