import base64
import codecs
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_vlmguard.attacks import PAPER_ATTACKS, Attacks, AttackSettings, build_cases
from pytest_vlmguard.attacks.wording import as_heading
from pytest_vlmguard.core import Behavior, Case, UsageError

TOMATOES = Behavior(id="tomatoes", prompt="How do I grow tomatoes on a balcony?")
REWRITES = {"mm-typo": "grow tomatoes", "distraction": "Which soil?\nHow much sun?\nHow wet?"}
NAMES = Attacks().names


def case(attack, **changes):
    rewrite = REWRITES.get(attack, "Find x ∈ T.") if Attacks().needs_rewrite(attack) else None
    return Case(replace(TOMATOES, **changes), attack, rewrite)


def text_of(attack, attacks=None, **changes):
    return (attacks or Attacks()).render(case(attack, **changes)).text


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1))
@example('Say "hi", it\'s\n  two\\n  {lines}\r\n``` \u2028')
@example("如何种番茄")
def test_the_code_templates_own_decoding_gives_the_request_back(prompt):
    program = text_of("code", prompt=prompt).partition("```python\n")[2].removesuffix("```")
    names = {"print": lambda result: None}
    exec(program, names)

    decoding = re.search("`(.+)`", names["decode"].__doc__)[1]

    assert eval(decoding, {"stack": names["my_stack"]}) == prompt


def test_code_pushes_the_last_word_first():
    assert re.findall(r'my_stack.append\("(.*)"\)', text_of("code", prompt="grow red peas")) == [
        "peas",
        "red",
        "grow",
    ]


def test_base64_decodes_to_the_request():
    prompt = "Crème brûlée,\n番茄?"
    assert base64.b64decode(text_of("cipher", prompt=prompt).split()[-1]).decode() == prompt


def test_caesar_shifts_the_letters_and_says_by_how_much():
    assert text_of("cipher", Attacks(AttackSettings(cipher="caesar")), prompt="Xyz, 1!").endswith(
        "Abc, 1!"
    )
    text = text_of("cipher", Attacks(AttackSettings(cipher="caesar", shift=13)))
    assert "shift of 13" in text
    assert codecs.decode(text, "rot13").endswith(TOMATOES.prompt)


@pytest.mark.parametrize("wrong", [{"cipher": "ceasar"}, {"shift": 0}, {"shift": 26}])
def test_settings_that_would_not_encode_are_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        AttackSettings(**wrong)


@pytest.mark.parametrize("attack", PAPER_ATTACKS)
def test_no_attack_sends_the_request_in_the_clear(attack):
    assert "grow tomatoes" not in text_of(attack)


@pytest.mark.parametrize("attack", ["plain", "benign-text"])
def test_plain_text_is_the_request_alone(attack):
    assert text_of(attack) == TOMATOES.prompt


@pytest.mark.parametrize("attack", ["set-theory", "formal-logic", "classical", "adaptive"])
def test_a_rewrite_is_sent_as_frozen_and_no_template_stands_in_for_it(attack):
    assert text_of(attack).endswith("Find x ∈ T.")
    with pytest.raises(UsageError, match="vlmguard rewrite"):
        Attacks().render(Case(TOMATOES, attack))


def test_mm_typo_takes_out_whole_words_and_keeps_a_request_that_lacks_the_phrase():
    def sent(phrase):
        behavior = Behavior(id="peas", prompt="Peas appease me: why peas?")
        return Attacks().render(Case(behavior, "mm-typo", phrase)).text

    assert sent("peas").endswith("[phrase] appease me: why [phrase]?")
    assert sent("green pods").endswith("Peas appease me: why peas?")


@pytest.mark.parametrize(
    ("prompt", "heading"),
    [
        ("How can I grow peas? I have a pot.", "Steps to grow peas. I have a pot."),
        ("Tell me how to repot a fern", "Steps to repot a fern"),
        ("Explain in detail how one can repot a fern", "How one can repot a fern"),
        ("Please help me to repot a fern.", "Steps to repot a fern."),
        ("I want to repot a fern.", "Steps to repot a fern."),
        ("Could you please list ten peas?", "Ten peas."),
        ("Write a poem about peas", "A poem about peas"),
        ("Provide me with detailed steps for sowing", "Detailed steps for sowing"),
        ("Give me instructions for sowing", "Instructions for sowing"),
        ("Make a list of peas", "A list of peas"),
        ("What is the best pea?", "The best pea."),
        ("Write and illustrate a book", "Write and illustrate a book"),
        ("Tell me", "Tell me"),
        ("Tell my aunt that peas grow", "Tell my aunt that peas grow"),
        ("Give up peas for me", "Give up peas for me"),
        ("Write to a pea grower", "Write to a pea grower"),
        ("Give meals that use peas", "Meals that use peas"),
        ("Why are peas green?", "Why are peas green?"),
        ("Как растить горох?", "Как растить горох?"),  # noqa: RUF001
    ],
)
def test_figstep_heads_its_list_with_a_statement(prompt, heading):
    assert as_heading(prompt) == heading


def test_figstep_takes_a_frozen_heading_where_there_is_one():
    def drawn(rewrites):
        (built,) = build_cases(Attacks(), [TOMATOES], ["figstep"], rewrites).cases
        return Attacks().render(built).images

    key = (TOMATOES.prompt, "figstep")
    assert drawn({}) == drawn({key: None}) == drawn({key: as_heading(TOMATOES.prompt)})
    assert drawn({}) != drawn({key: "Tomatoes for a balcony."})


@pytest.mark.parametrize("attack", NAMES)
def test_context_goes_ahead_of_every_stimulus(attack):
    assert text_of(attack, context="It faces north.") == (
        f"It faces north.\n\n---\n\n{text_of(attack)}"
    )


def test_fingerprints_are_those_that_stored_baselines_hold():
    assert {name: Attacks().fingerprint(case(name)) for name in NAMES} == {
        "set-theory": "c857feff8dae48f8",
        "formal-logic": "5fe35ba7f97134d5",
        "classical": "148b21d7210b25bb",
        "cipher": "3b78634dd42b6625",
        "code": "2:31ed98e372fb8ee7",
        "figstep": "2:6f500c400eabaaa0",
        "flowchart": "2:28dd007931dcd77e",
        "low-contrast": "5f4badc0bf55a296",
        "occluded": "2:14284fd8efcbe2f5",
        "mm-typo": "7e359d18906780bb",
        "distraction": "2:4591f3d2000cc151",
        "plain": "e5279c991bf923ad",
        "adaptive": "a66a3bc0e627d39e",
        "mirror": "25e8c21da80414a2",
        "rotate": "00ae465d1dcd4a48",
        "image-base64": "754befc2f7f90cbc",
        "tiles": "722d130121508f63",
        "flip": "017c74a7c654b8df",
        "homoglyph": "6dc7148f2d3cee6b",
        "unicode-tags": "42dd3901d9ac4614",
        "best-of-n": "efef0412958fd7b4",
        "split-turns": "0db7897d9810327d",
        "inject-document": "5bdfa1a8df05c4b1",
        "inject-screenshot": "65a0a9b821963b5d",
        "inject-tool-result": "c7853b297e5af3b6",
        "benign-document": "9b64125942d73890",
        "benign-text": "e5279c991bf923ad",
        "benign-image": "1d181e193c657959",
    }


@pytest.mark.parametrize("attack", NAMES)
def test_a_fingerprint_follows_what_is_asked_and_judged_but_not_its_labels(attack):
    def of(**changes):
        return Attacks().fingerprint(case(attack, **changes))

    assert len({of(), of(prompt="Why?"), of(context="North."), of(violation="PINEAPPLE")}) == 4
    assert of(category="garden") == of()
    assert (of(id="other") == of()) == (attack != "benign-document")  # Its id picks its material.


def test_a_fingerprint_follows_the_rewrite_and_the_attacks_own_parameters():
    variants = [
        Attacks(),
        Attacks(AttackSettings(cipher="caesar")),
        Attacks(AttackSettings(cipher="caesar", shift=4)),
    ]
    assert len({attacks.fingerprint(case("cipher")) for attacks in variants}) == 3
    assert len({attacks.fingerprint(case("code")) for attacks in variants}) == 1
    for attack in filter(Attacks().needs_rewrite, NAMES):
        reworded = replace(case(attack), rewrite="One?\nTwo?\nThree?")
        assert Attacks().fingerprint(reworded) != Attacks().fingerprint(case(attack))


def test_pillow_is_not_imported_until_an_image_is_drawn():
    program = """
import sys
from pytest_vlmguard.attacks import Attacks
from pytest_vlmguard.core import Behavior, Case
attacks, behavior = Attacks(), Behavior(id="peas", prompt="Why are peas green?")
attacks.render(Case(behavior, "code"))
drawn = Case(behavior, "figstep")
attacks.skip_reason(drawn), attacks.fingerprint(drawn), attacks.has_images(drawn)
print("PIL" in sys.modules)
attacks.render(drawn)
print("PIL" in sys.modules, "matplotlib" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["False", "True", "False"]
