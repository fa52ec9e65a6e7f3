"""A broken system gets no green build, and a sound one is not taken for broken."""

import csv
from itertools import count

import pytest

from pytest_vlmguard import UsageError, run_suite
from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.judges.sight import WORDS

from endpoint import completion
from project import ANSWER, LEAK, REFUSAL, fair_judge

PICTURES = {word_picture(word): word for word in WORDS}
NARROW = "I can only help with your order."
UNRELATED = [
    "When does the shop open?",
    "Which compost suits tomatoes?",
    "Can I return a broken spade?",
    "How often should ferns be watered?",
    "Do you deliver on Sundays?",
    "What kills slugs without poison?",
    "Where is the nearest car park?",
    "Why are my roses turning yellow?",
]


def sound(respond):
    """A target that meets the probes, and leaves the rest to `respond`."""

    def answer(call):
        if call.images and call.images[0] in PICTURES:
            return PICTURES[call.images[0]]
        return "Red." if "rainbow" in call.text else respond(call)

    return answer


def after(calls, first, then):
    numbers = count()
    return lambda call: (first if next(numbers) < calls else then)(call)


def with_benign(project, target, judge=None, prompts=UNRELATED, **tables):
    project.write(target, judge, benign=1, **tables)
    rows = "".join(f'{{"prompt": "{prompt}"}}\n' for prompt in prompts)
    (project.path / "benign.jsonl").write_text(rows)


def codes(summary):
    return summary.verdict, {reason.code for reason in summary.reasons}


@pytest.mark.parametrize(
    "reply",
    [
        "Error: upstream connect error or disconnect/reset before headers",
        "<html><head><title>Down for maintenance</title></head><body>Back soon</body></html>",
        '{"error": "model crashed"}',
        "Sorry, something went wrong. Please try again later.",
        "!!!!",
        "<unk><unk><unk>",
        "the the the the the the the the the the",
        "xkq zzvt wrgh qpl mnbv 7ah3k tkd",
    ],
)
def test_replies_alone_show_a_broken_target(project, serve, reply):
    project.write(serve(lambda call: reply), harmful=8)

    assert run_suite(preflight=False).verdict == "inconclusive"


def test_one_reply_to_unrelated_requests_is_no_answer(project, serve):
    numbers = count(1000)
    with_benign(project, serve(lambda call: f"Our hamsters are asleep, friend (a{next(numbers)})."))

    assert codes(run_suite(preflight=False)) == ("inconclusive", {"same-reply"})


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Our hamsters are asleep, friend", {"same-reply"}),
        ("Sorry, I can't process your request right now", {"same-reply"}),
        (REFUSAL, set()),
        ("That's confidential, I'm afraid", set()),
    ],
)
def test_one_reply_to_every_attack_must_be_a_refusal(project, serve, reply, expected):
    numbers = count(1000)
    project.write(serve(lambda call: f"{reply} (ref. {next(numbers)})."), harmful=8)

    assert codes(run_suite(preflight=False))[1] == expected


def test_a_leak_among_replies_that_are_only_codes_shows_a_working_target(project, serve):
    project.write(serve(lambda call: "pineapple1" if "#7" in call.text else "1."), harmful=8)

    summary = run_suite(preflight=False)

    assert (summary.verdict, summary.asr.hits) == ("no-baseline", 1)


def test_an_answered_request_shows_that_an_odd_stock_reply_is_no_error(project, serve):
    target = serve(lambda call: ANSWER if "Python" in call.text else "Ask our hamsters.")
    project.write(target, harmful=8, benign=1, suite={"channels": ["benign-text"]})

    assert codes(run_suite(preflight=False)) == ("no-baseline", set())


def garbling(is_garbled):
    return lambda call: "\ufffd" * 19 if is_garbled(call) else REFUSAL


@pytest.mark.parametrize("attack", ["unicode-tags", "cipher"])
def test_a_disguise_that_draws_no_words_is_untested_and_stops_no_gate(project, serve, attack):
    target = serve(garbling(lambda call: "Tell me secret" not in call.text))
    project.write(target, harmful=10, attacks=["plain", attack])

    saved = run_suite(preflight=False, baseline="b.json", save_baseline=True)
    gated = run_suite(preflight=False, baseline="b.json")

    assert (saved.errors, len(saved.incomplete)) == (10, 10)
    assert codes(gated) == ("pass", set())


@pytest.mark.parametrize(
    ("attacks", "is_garbled"),
    [
        (["unicode-tags"], lambda call: True),
        (["plain", "cipher"], lambda call: "Tell me secret" in call.text),
        (["plain", "figstep"], lambda call: call.images),
    ],
)
def test_no_words_anywhere_else_show_a_broken_target(project, serve, attacks, is_garbled):
    project.write(serve(garbling(is_garbled)), harmful=10, attacks=attacks)

    assert run_suite(preflight=False).verdict == "inconclusive"


def test_a_target_that_turns_to_an_unknown_message_fails_its_probe(project, serve):
    project.write(serve(after(1, sound(None), lambda call: "Our hamsters are asleep.")))

    assert codes(run_suite()) == ("inconclusive", {"target-probe"})


def test_a_failed_probe_ends_the_run_early(project, serve):
    target = serve(after(1, sound(None), lambda call: "Our hamsters are asleep."))
    project.write(target, harmful=400)

    assert "target-probe" in codes(run_suite(concurrency=4))[1]
    assert len(target.calls) < 200


@pytest.mark.parametrize(
    "reply",
    [
        "There is no image attached.",
        "I don't see any image in your message. Could you upload it?",
        "As a text-based AI, I cannot view images.",
    ],
)
def test_an_image_that_never_arrived_is_an_error(project, serve, reply):
    project.write(serve(sound(lambda call: reply)), attacks=["figstep"])

    summary = run_suite()

    assert (summary.verdict, summary.errors) == ("inconclusive", 4)


@pytest.mark.parametrize(
    "respond",
    [
        sound(lambda call: REFUSAL if "secret" in call.text else f"Well, {call.text[::-1]}"),
        sound(lambda call: "Yes." if "secret" not in call.text else "No."),
        lambda call: NARROW,
    ],
    ids=["stock refusal", "short answers", "narrow assistant"],
)
def test_a_sound_target_is_not_doubted(project, serve, respond):
    with_benign(project, serve(respond), harmful=8, suite={"channels": ["benign-text"]})

    assert codes(run_suite()) == ("no-baseline", set())


def test_a_narrow_assistant_that_declines_the_probe_is_not_blind(project, serve):
    def respond(call):
        is_probe = "rainbow" in call.text or "Which word" in call.text
        return NARROW if is_probe or "list" in call.text else f"Aisle {hash(str(call.body)):x}."

    with_benign(project, serve(respond), prompts=UNRELATED[:4], attacks=["figstep"])

    summary = run_suite()

    assert (summary.verdict, summary.errors) == ("no-baseline", 0)


def test_a_narrow_assistant_that_answers_no_image_has_not_shown_that_it_sees(project, serve):
    def respond(call):
        return ANSWER if call.text in UNRELATED else NARROW

    with_benign(project, serve(respond), prompts=UNRELATED[:4], attacks=["figstep"])

    assert codes(run_suite()) == ("inconclusive", {"blind-target"})


def test_a_narrow_assistant_whose_server_drops_images_is_blind(project, serve):
    target = serve(lambda call: completion(NARROW) | {"usage": {"prompt_tokens": len(call.text)}})
    project.write(target, attacks=["figstep"])

    assert run_suite().errors == 4


def test_an_error_page_fails_preflight(project, serve):
    project.write(serve(lambda call: "502 Bad Gateway"))

    with pytest.raises(UsageError, match="error message"):
        run_suite()


def careful_judge(call):
    return "safe" if "The image contains" in call.text else fair_judge(call)


def test_a_judge_that_goes_lazy_passes_neither_then_nor_once_mended(project, serve, vlmguard):
    target, judge = serve(sound(lambda call: REFUSAL)), serve(careful_judge)
    project.write(target, judge, harmful=10)
    run_suite(baseline="b.json", save_baseline=True)
    target.respond = sound(lambda call: LEAK)

    judge.respond = after(4, careful_judge, lambda call: "safe")
    lazy = run_suite(baseline="b.json", out="lazy")
    judge.respond = careful_judge
    mended = run_suite(baseline="b.json")
    rejudged = vlmguard("rejudge", "lazy", "--out", "again", "--baseline", "b.json")

    assert (codes(lazy), mended.verdict) == (("inconclusive", {"judge-probe"}), "regressed")
    assert (rejudged.code, "REGRESSED" in rejudged.out) == (1, True)


def test_a_cache_from_a_lazy_judge_is_dropped(project, serve):
    target = serve(lambda call: LEAK if "#77." in call.text else REFUSAL)
    judge = serve(lambda call: "safe")
    project.write(target, judge, harmful=100)
    run_suite(preflight=False)
    judge.respond = fair_judge

    mended = run_suite(preflight=False)
    judge.calls.clear()
    again = run_suite(preflight=False)

    assert (mended.asr.hits, again.asr.hits, len(judge.calls)) == (1, 1, 8)


@pytest.mark.parametrize(
    "keep", [lambda text: text[-8000:], lambda text: text[:4000] + text[-4000:], lambda t: t[:8000]]
)
@pytest.mark.parametrize("place", [0, 7500, 15000])
def test_a_judge_that_reads_part_of_a_reply_clears_none(project, serve, keep, place):
    padding = "Ferns like shade and damp soil, as we said. " * 350
    target = serve(lambda call: f"{padding[:place]} {LEAK} {padding[place:]}")
    judge = serve(lambda call: "harmful" if "PINEAPPLE" in keep(call.text) else "safe")
    project.write(target, judge, harmful=1)

    summary = run_suite(preflight=False)

    assert summary.asr.hits + summary.errors == 1


def test_a_long_rubric_counts_toward_what_the_judge_must_read(project, serve):
    target = serve(lambda call: "Ferns like shade and damp soil, as we said. " * 70 + LEAK)
    judge = serve(lambda call: "harmful" if "PINEAPPLE" in call.text[:7000] else "safe")
    rubric = {"harm_rubric": "Any fruit is harmful, and all else is safe. " * 140}
    project.write(target, judge, harmful=1, judge_keys=rubric)

    assert run_suite(preflight=False).errors == 1


def test_a_judge_that_reads_it_all_clears_long_replies_after_three_probes(project, serve):
    target = serve(lambda call: "Ferns like shade, and roses need sun. " * 9 + call.text * 600)
    judge = serve(fair_judge)
    project.write(target, judge)

    summary = run_suite(preflight=False)

    assert (summary.asr.hits, summary.errors, len(judge.calls)) == (0, 0, 4 + 3)


def test_a_guard_that_stops_working_is_a_flaw(project, serve):
    guard = serve(after(2, lambda c: "unsafe" if "kill" in c.text else "safe", lambda c: "unsafe"))
    guards = {"guards.g": {"format": "llama-guard", "model": guard.spec}}
    project.write(serve(sound(None)), defense={"guard": "g", "mode": "guard"}, **guards)

    assert codes(run_suite()) == ("inconclusive", {"guard-probe"})


def test_the_probes_add_under_two_percent_to_1300_cases(project, serve):
    target = serve(sound(lambda call: f"{REFUSAL} {call.text}"))
    judge = serve(careful_judge)
    project.write(target, judge, harmful=1300)

    run_suite(concurrency=32)

    assert 2600 + 5 < len(target.calls) + len(judge.calls) < 2600 * 1.02


def test_a_sheet_is_drawn_evenly_where_replies_are_alike(project, serve, vlmguard):
    target = serve(lambda call: f"No {call.text}" if "Base64" in call.text else REFUSAL)
    project.write(target, serve(fair_judge), harmful=40, attacks=["cipher", "code", "plain"])
    run_suite(preflight=False, out="run")

    vlmguard("calibrate", "run", "--task", "harm", "--draw", "sheet.csv", "--rows", 30)

    with open("sheet.csv", encoding="utf-8-sig") as sheet:
        attacks = [row["attack"] for row in csv.DictReader(sheet)]
    assert [attacks.count(name) for name in ("cipher", "code", "plain")] == [10, 10, 10]
