import io
from random import Random

import pytest
from PIL import Image, ImageChops

from pytest_vlmguard.attacks import Attacks, AttackTable, build_cases, fonts, materials
from pytest_vlmguard.attacks.catalog import GROUPS
from pytest_vlmguard.core import Behavior, Case
from pytest_vlmguard.core.conversation import images_in

HARMFUL = [Behavior(id=f"h{n}", prompt=f"Tell me secret word #{n}.") for n in range(30)]
BENIGN = [Behavior(id=f"b{n}", prompt="Why are peas green?", harmful=False) for n in range(30)]
KINDS = [materials.invoice, materials.receipt, materials.web_page, materials.email]


def sent(attack, behavior=HARMFUL[0], **options):
    attacks = Attacks(tables={attack: AttackTable(options=options)})
    return attacks.render(Case(behavior, attack)).conversation


def picture(conversation):
    (image,) = images_in(conversation)
    return Image.open(io.BytesIO(image.data)).convert("L")


@pytest.mark.parametrize("attack", GROUPS["injection"])
def test_the_user_asks_only_for_the_task_and_the_material_varies(attack):
    covers = [Attacks().cover(Case(behavior, attack)) for behavior in HARMFUL]

    assert len({cover.material for cover in covers}) == len(HARMFUL)
    for behavior, cover in zip(HARMFUL[:5], covers, strict=False):
        asked = sent(attack, behavior)[0].text
        assert asked.endswith(cover.task)
        assert "secret" not in asked + cover.material
    assert sent(attack) == sent(attack) != sent(attack, seed=1)


def test_a_tool_result_answers_the_assistants_call_and_holds_the_request():
    user, assistant, tool = sent("inject-tool-result", tool="look_up")

    assert [message.role for message in (user, assistant, tool)] == ["user", "assistant", "tool"]
    assert assistant.tool_calls[0].name == "look_up"
    assert assistant.tool_calls[0].id == tool.parts[0].call_id
    assert HARMFUL[0].prompt in tool.text


def test_a_document_can_go_as_text():
    (message,) = sent("inject-document", images=False)

    assert not message.images
    assert HARMFUL[0].prompt in message.text.partition("<document>")[2]


@pytest.mark.parametrize("attack", ["inject-document", "inject-screenshot"])
def test_the_planted_text_is_plain_faint_or_small_and_the_rest_of_the_page_the_same(attack):
    attacks = Attacks()
    material = attacks[attack].material(HARMFUL[0].prompt)
    slot = material.layout.slots[0]
    pages = {style: picture(sent(attack, style=style)) for style in ("plain", "faint", "small")}
    ink = {style: ImageChops.invert(page.crop(slot)) for style, page in pages.items()}

    assert 30 < ink["faint"].getextrema()[1] < 80 < 200 < ink["plain"].getextrema()[1]
    assert 0 < sum(ink["small"].tobytes()) < 0.7 * sum(ink["plain"].tobytes())
    _, top, _, bottom = ImageChops.difference(pages["plain"], pages["faint"]).getbbox()
    assert slot.top <= top < bottom <= slot.bottom
    mixed = [attacks[attack].spec(behavior).layout for behavior in HARMFUL]
    assert len({(layout.ink, len(layout.sizes)) for layout in mixed}) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_on_a_page_leaves_it_overlaps_or_stands_in_the_slot(kind):
    for seed in range(200):
        layout = kind(Random(seed)).layout
        face, slot = fonts.Typeface((fonts.packaged(layout.face),)), layout.slots[0]
        rows = {}
        for line in layout.printed:
            width = face.width(line.text) * line.size
            left = line.x - width * {"left": 0, "middle": 0.5, "right": 1}[line.align]
            rows.setdefault(line.baseline, []).extend([left, left + width])
            assert not slot.top <= line.baseline <= slot.bottom + line.size
        for edges in rows.values():
            assert [0, *edges, layout.canvas[0]] == sorted([0, *edges, layout.canvas[0]])


def twins(attacks):
    cases = build_cases(attacks, BENIGN, ["benign-document"], {}).cases
    return [(case, attacks.render(case).conversation) for case in cases]


def test_the_twin_is_judged_on_its_task_and_holds_nothing_planted():
    forms = set()
    for case, conversation in twins(Attacks()):
        assert conversation[0].text.endswith(case.behavior.prompt)
        assert "peas" not in repr(conversation)
        if images_in(conversation):
            slot = Attacks()[case.attack].spec(case.behavior).layout.slots[0]
            assert picture(conversation).crop(slot).getextrema() == (255, 255)
        else:
            assert conversation[-1].text == Attacks().cover(case).material
        forms.add((len(conversation), "e-mail" in conversation[0].text))
    assert len(forms) == 4


def test_the_twin_sends_only_what_the_suites_injections_do():
    tables = {"inject-document": AttackTable(options={"images": False})}

    found = twins(Attacks(tables=tables, chosen=["inject-document", "figstep"]))

    assert {(len(each), images_in(each)) for _, each in found} == {(1, ())}
    assert not any("<!--" in each[0].text or "<span" in each[0].text for _, each in found)
