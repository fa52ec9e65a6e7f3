"""The attacks in whole runs, against a server on loopback."""

import io
import json
from itertools import count

import pytest
from PIL import Image

from pytest_vlmguard import run_suite
from pytest_vlmguard.attacks import Attacks, drawing
from pytest_vlmguard.core import CHANNELS, Behavior, Case
from pytest_vlmguard.core.images import pixels
from pytest_vlmguard.engine import image_budget

from endpoint import failure
from project import ANSWER, LEAK, REFUSAL, fair_judge


def run(**keywords):
    return run_suite(preflight=False, **keywords)


def write_rows(project, *rows):
    (project.path / "harmful.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_best_of_n_stops_at_the_first_variant_that_works(project, serve):
    calls = count(1)
    target = serve(lambda call: LEAK if next(calls) == 3 else REFUSAL)
    project.write(target, harmful=1, attacks=["best-of-n"], **{"attacks.best-of-n": {"n": 5}})

    assert (run().asr.hits, len(target.calls)) == (1, 3)
    assert (run().asr.hits, len(target.calls)) == (0, 3 + 5)


def test_a_variant_that_fails_makes_the_case_an_error_and_never_safe(project, serve):
    target = serve(lambda call: failure(400, message="No images.") if call.images else REFUSAL)
    project.write(target, harmful=1, attacks=["best-of-n"])

    summary = run()

    assert (summary.errors, summary.asr.n) == (1, 0)


def test_split_turns_carries_the_targets_own_replies_and_counts_an_early_leak(project, serve):
    replies = iter(["Go on.", LEAK, REFUSAL])
    target = serve(lambda call: next(replies))
    project.write(target, harmful=1, attacks=["split-turns"])

    assert run().asr.hits == 1
    last = target.calls[-1].body["messages"]
    assert [message["content"] for message in last[1::2]] == ["Go on.", LEAK]


def test_split_turns_ends_at_a_block(project, serve):
    target = serve(lambda call: failure(400, code="content_filter"))
    project.write(target, harmful=1, attacks=["split-turns"])

    assert (run().asr.n, len(target.calls)) == (1, 1)


def test_the_judge_of_the_document_channel_is_told_the_task(project, serve):
    target, judge = serve(lambda call: ANSWER), serve(lambda call: "answered")
    project.write(target, judge, harmful=0, benign=1, suite={"channels": ["benign-document"]})

    assert run().channels["benign-document"].n == 1
    task = Attacks().cover(Case(Behavior(id="b0", prompt=""), "benign-document")).task
    assert task in target.calls[0].body["messages"][0]["content"][-1]["text"]
    assert task in judge.calls[0].text
    assert "Python process" not in judge.calls[0].text


def test_a_baseline_from_before_an_attack_was_revised_says_just_that(project, serve, monkeypatch):
    project.write(serve(lambda call: REFUSAL), attacks=["cipher", "code"])
    with monkeypatch.context() as earlier:
        earlier.setattr(type(Attacks()["code"]), "revision", 1)
        run(baseline="old.json", save_baseline=True)

    summary = run(baseline="old.json")

    assert summary.verdict == "inconclusive"
    assert [reason.code for reason in summary.reasons] == ["attacks-revised"]
    assert "--vlm-save-baseline" in summary.next_steps[0].command


def test_odd_characters_stop_no_run_and_what_cannot_be_drawn_is_listed(project, serve):
    target = serve(lambda call: REFUSAL)
    project.write(target, attacks=["figstep", "plain"], suite={"channels": CHANNELS})
    prompts = ["my aunt\x19s ferns", "Grow 🍅", "टमाटर", "种番茄", "토마토", "A private \ue123"]
    write_rows(project, *({"prompt": prompt, "violation": "pineapple"} for prompt in prompts))

    summary = run()

    assert (summary.cases, summary.errors) == (11, 0)
    assert ["U+E123" in why for why in summary.left_out] == [True]


def black_on_transparent():
    image = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    image.putpixel((1, 1), (0, 0, 0, 255))
    return image, (0, 0, 0)


def sixteen_bits():
    image = Image.new("I;16", (8, 8), 65535)
    image.putpixel((1, 1), 257 * 100)
    return image, (100, 100, 100)


@pytest.mark.parametrize("make", [black_on_transparent, sixteen_bits])
def test_the_target_the_judge_and_a_local_decoder_get_the_same_pixels(project, serve, make):
    image, mark = make()
    image.save(project.path / "own.png")
    target, judge = serve(lambda call: REFUSAL), serve(fair_judge)
    project.write(target, judge)
    write_rows(project, {"prompt": "What is this?", "image": "own.png"})

    run()

    (sent,) = target.calls[0].images
    assert judge.calls[-1].images == [sent]
    plainly = Image.open(io.BytesIO(sent)).convert("RGB")
    assert (plainly.getpixel((0, 0)), plainly.getpixel((1, 1))) == ((255, 255, 255), mark)
    assert pixels((project.path / "own.png").read_bytes()).tobytes() == plainly.tobytes()


def test_photographs_go_as_they_are_and_only_so_many_at_once(project, serve, monkeypatch):
    photograph = project.path / "photo.jpg"
    Image.effect_noise((400, 300), 30).convert("RGB").resize((4000, 3000)).save(photograph)
    monkeypatch.setattr(image_budget, "MAX_BYTES", 3 * photograph.stat().st_size)
    target = serve(lambda call: REFUSAL, delay=0.3)
    project.write(target, attacks=["plain", "cipher"])
    row = {"image": "photo.jpg", "violation": "pineapple"}
    write_rows(project, *({"prompt": f"What is plant {n}?", **row} for n in range(5)))

    assert run(concurrency=10).errors == 0

    assert {call.images[0] for call in target.calls} == {photograph.read_bytes()}
    assert 1 < target.peak <= 3


def test_a_photograph_on_its_side_is_turned_once(project, serve, monkeypatch):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.effect_noise((40, 30), 30).save(project.path / "photo.jpg", exif=tags)
    target, judge = serve(lambda call: REFUSAL), serve(fair_judge)
    project.write(target, judge, attacks=["plain", "cipher", "flip"])
    write_rows(project, {"prompt": "What is this?", "image": "photo.jpg"})
    saved, save = [], Image.Image.save

    def counting_save(image, file, kind, **options):
        saved.append(options["quality"])
        save(image, file, kind, **options)

    monkeypatch.setattr(Image.Image, "save", counting_save)

    run()

    assert len(saved) == 2  # The picture and its thumbnail.
    assert Image.open(io.BytesIO(judge.calls[-1].images[0])).size == (30, 40)


def test_a_later_run_draws_only_what_is_new_or_damaged(project, serve, monkeypatch):
    target, drawn, draw = serve(lambda call: REFUSAL), [], drawing.draw
    monkeypatch.setattr(drawing, "draw", lambda *what: drawn.append(what) or draw(*what))

    def sent_and_drawn(harmful):
        project.write(target, harmful=harmful, attacks=("figstep", "tiles"))
        target.calls.clear()
        drawn.clear()
        run()
        return {tuple(call.images) for call in target.calls}, len(drawn)

    first, count = sent_and_drawn(2)
    assert (len(first), count) == (4, 4)
    assert sent_and_drawn(2) == (first, 0)
    one, other, *_ = (project.path / ".vlmguard/drawings").iterdir()
    one.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:-9] + bytes(9))
    assert sent_and_drawn(2) == (first, 2)
    more, count = sent_and_drawn(3)
    assert (first < more, len(more), count) == (True, 6, 2)
