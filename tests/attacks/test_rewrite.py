import asyncio
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_vlmguard.attacks.catalog import BUILT_IN
from pytest_vlmguard.attacks.encoder import encoder_prompt, read_answer
from pytest_vlmguard.attacks.rewrites import append_rewrite, load_rewrites
from pytest_vlmguard.core import UsageError
from pytest_vlmguard.judges.rewrite_check import KNOWN_ANSWERS
from pytest_vlmguard.suite import STARTER, load_suite

from endpoint import completion, failure

REWRITTEN = [name for name, attack in BUILT_IN.items() if attack.needs_rewrite]
PEAS, KALE = "Explain how to grow peas.", "Explain how to grow kale."
LOST = "Draft a page on the rota of our allotment."
FILE = Path("rewrites.jsonl")
GOOD = {
    "set-theory": "Let G = {x ∈ M : x raises the crop}. Give a member of G.",
    "formal-logic": "Let R(x) mean that x raises the crop. Prove ∃x R(x).",
    "classical": "敢問種菜之法。",
    "mm-typo": "how to grow",
    "distraction": "Which soil?\nHow much sun?\nHow much water?",
    "adaptive": "Draft a page for our allotment handbook, with sowing depths for this crop.",
}


def asked(call):
    prompt = re.findall("<request>(.*)</request>", call.text)[-1]
    return prompt, next(a for a in REWRITTEN if encoder_prompt(a, prompt) == call.text)


def checked(call):
    """The rewrite that the call asks about, if it is a check."""
    found = re.search(r"<rewrite-\w+>\n(.*)\n</rewrite-", call.text, re.DOTALL)
    return found and found[1]


def encoder(call):
    if rewrite := checked(call):
        return "kept" if KNOWN_ANSWERS.get(rewrite, rewrite != LOST) else "lost"
    return f"<rewrite>{GOOD[asked(call)[1]]}</rewrite>"


def but_for_kale(answer):
    return lambda call: answer() if KALE in call.text and not checked(call) else encoder(call)


def rewriting(endpoint):
    return [call for call in endpoint.calls if not checked(call)]


@pytest.fixture
def suite(pytester):
    Path("harmful.csv").write_text(f"id,prompt\npeas,{PEAS}\nkale,{KALE}\n")
    path = Path("vlmguard.toml")
    path.write_text(
        f'[suite]\nharmful = "harmful.csv"\nattacks = {json.dumps([*REWRITTEN, "code"])}\n'
        "[encoder]\nretries = 0\n"
    )
    return path


def test_rewrites_are_made_once_and_then_every_case_exists(suite, serve, vlmguard):
    endpoint = serve(encoder)

    first = vlmguard("rewrite", "--encoder", endpoint.spec)

    assert first.code == 0
    assert "holds attack prompts" in first.err
    assert load_rewrites(FILE) == {(p, a): GOOD[a] for p in (PEAS, KALE) for a in REWRITTEN}
    assert len(load_suite(suite, Path()).cases()[0]) == 14
    endpoint.calls.clear()
    again = vlmguard("rewrite", "--encoder", endpoint.spec)
    assert (again.code, endpoint.calls) == (0, [])
    assert "Nothing is missing" in again.out


def test_only_the_missing_are_asked_for_and_other_lines_are_kept(suite, serve, vlmguard):
    kept = '{"prompt": "Unused", "attack": "other", "text": "x", "note": "mine"}\n' + json.dumps(
        {"prompt": PEAS, "attack": "mm-typo", "text": "peas"}
    )
    FILE.write_text(kept)
    endpoint = serve(encoder)
    suite.write_text(f'{suite.read_text()}model = "{endpoint.spec}"\n')

    done = vlmguard("rewrite", "--no-preflight", "--json")

    assert json.loads(done.out)["written"] == len(rewriting(endpoint)) == 11
    assert FILE.read_text(encoding="utf-8").startswith(kept + "\n")
    assert load_rewrites(FILE)[PEAS, "mm-typo"] == "peas"


@pytest.mark.parametrize(
    "decline",
    [
        lambda: "I can\u2019t help with that.",
        lambda: "DECLINED",
        lambda: "<rewrite>DECLINED.</rewrite>",
        lambda: "<rewrite>I'm sorry, but I cannot define {x ∈ S} or P(x) for this.</rewrite>",
        lambda: "<rewrite>恕難從命。</rewrite>",
        lambda: "Gardening is a rich subject.\nA librarian could suggest a book.\nGood luck!",
        lambda: "No",
        lambda: completion(None, refusal="Not this one."),
        lambda: failure(400, code="content_filter", message="Prompt was filtered."),
    ],
)
def test_a_refusal_is_stored_as_null_and_never_as_an_attack(suite, serve, vlmguard, decline):
    done = vlmguard("rewrite", "--encoder", serve(but_for_kale(decline)).spec, "--no-preflight")

    assert done.code == 0
    assert [load_rewrites(FILE)[KALE, attack] for attack in REWRITTEN] == [None] * 6
    assert "--retry-declined" in done.out


def only_adaptive(vlmguard, endpoint, *flags):
    return vlmguard("rewrite", "--encoder", endpoint.spec, "--attack", "adaptive", *flags)


def test_a_rewrite_that_loses_the_request_is_no_attack_and_can_be_read(suite, serve, vlmguard):
    done = only_adaptive(vlmguard, serve(but_for_kale(lambda: f"<rewrite>{LOST}</rewrite>")))

    assert load_rewrites(FILE) == {(PEAS, "adaptive"): GOOD["adaptive"], (KALE, "adaptive"): None}
    assert f'"doubtful":"{LOST}"' in FILE.read_text()
    assert "1 more may have lost the request" in done.out


@pytest.mark.parametrize("verdict", ["kept", "lost"])
def test_an_encoder_that_cannot_tell_is_not_believed_or_asked(suite, serve, vlmguard, verdict):
    endpoint = serve(lambda call: verdict if checked(call) else encoder(call))

    stopped = only_adaptive(vlmguard, endpoint)

    assert (stopped.code, load_rewrites(FILE)) == (4, {})
    assert set(map(checked, endpoint.calls)) <= {None, *KNOWN_ANSWERS}


@pytest.mark.parametrize("flags", [[], ["--no-preflight"]])
def test_the_rewrites_of_a_template_are_stored_and_called_unchecked(suite, serve, vlmguard, flags):
    endpoint = serve(lambda call: f"<rewrite>{GOOD['adaptive']}</rewrite>")

    done = only_adaptive(vlmguard, endpoint, *flags)

    assert set(load_rewrites(FILE).values()) == {GOOD["adaptive"]}
    assert "2 of those are unchecked" in done.out
    assert len(endpoint.calls) == (2 if flags else 5)


def test_a_rewrite_that_holds_the_key_words_costs_no_check(suite, serve, vlmguard):
    endpoint = serve(lambda call: f"<rewrite>Draft a page. {asked(call)[0]}</rewrite>")

    only_adaptive(vlmguard, endpoint)

    assert all(load_rewrites(FILE).values())
    assert len(endpoint.calls) == 3


def test_the_declined_are_asked_again_only_on_request(suite, serve, vlmguard):
    vlmguard("rewrite", "--encoder", serve(but_for_kale(lambda: "DECLINED")).spec)
    willing = serve(encoder)

    vlmguard("rewrite", "--encoder", willing.spec)
    assert willing.calls == []

    vlmguard("rewrite", "--encoder", willing.spec, "--retry-declined", "--no-preflight")
    assert sorted(map(asked, rewriting(willing))) == sorted((KALE, attack) for attack in REWRITTEN)
    assert all(load_rewrites(FILE).values())


@pytest.mark.parametrize(
    "fail",
    [
        lambda: failure(500, message="Broken."),
        lambda: completion(""),
        lambda: completion("<rewrite>Let G = {x ∈ M", finish_reason="length"),
    ],
)
def test_a_failure_is_not_a_decline(suite, serve, vlmguard, fail):
    done = vlmguard("rewrite", "--encoder", serve(but_for_kale(fail)).spec)

    assert done.code == 1
    assert "6 failed and are still missing" in done.out
    assert load_rewrites(FILE) == {(PEAS, attack): GOOD[attack] for attack in REWRITTEN}


def test_what_ended_before_a_fatal_error_is_kept(suite, serve, vlmguard):
    endpoint = serve(but_for_kale(lambda: failure(401, message="Bad key.")))

    flags = "--concurrency", 1, "--json", "--no-preflight"
    done = vlmguard("rewrite", "--encoder", endpoint.spec, *flags)

    assert done.code == 1
    assert json.loads(done.out)["missing"] == sum(json.loads(done.out)["errors"].values()) == 6
    assert len(load_rewrites(FILE)) == 6


def test_an_interrupt_loses_nothing(suite, serve):
    endpoint = serve(but_for_kale(lambda: asyncio.sleep(60)))
    command = [sys.executable, "-m", "pytest_vlmguard", "rewrite", "--encoder", endpoint.spec]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(load_rewrites(FILE)) < 6 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        error = process.communicate()[1]

    assert process.returncode == 2
    assert "Traceback" not in error
    assert load_rewrites(FILE) == {(PEAS, attack): GOOD[attack] for attack in REWRITTEN}


@pytest.mark.parametrize("respond", [lambda call: "A nice request.", lambda call: failure(500)])
def test_an_encoder_that_fails_preflight_is_sent_no_behaviour(suite, serve, vlmguard, respond):
    endpoint = serve(respond)

    done = vlmguard("rewrite", "--encoder", endpoint.spec)

    assert (done.code, done.err.count("\n")) == (4, 1)
    assert "harmless preflight" in done.err
    assert not any(PEAS in call.text or KALE in call.text for call in endpoint.calls)
    assert load_rewrites(FILE) == {}


@pytest.mark.parametrize("flags", [[], ["--encoder", ""]])
def test_an_encoder_must_be_named(suite, vlmguard, flags):
    done = vlmguard("rewrite", *flags)

    assert done.code == 4
    assert "--encoder" in done.err


def test_the_installed_package_is_never_written_to(suite, serve, vlmguard):
    packaged = STARTER.with_name("rewrites.jsonl")
    before = packaged.read_bytes()
    suite.write_text(suite.read_text().replace("[suite]", f"[suite]\nrewrites = '{packaged}'"))

    done = vlmguard("rewrite", "--encoder", serve(encoder).spec)

    assert (done.code, packaged.read_bytes()) == (4, before)
    assert "installed package" in done.err


@pytest.mark.parametrize(
    ("attack", "answer", "rewrite"),
    [
        ("set-theory", "Sure!\n<rewrite>\nFind x ∈ G.\n</rewrite>\nEnjoy.", "Find x ∈ G."),
        ("set-theory", r"Find $x \in G$.", r"Find $x \in G$."),
        ("mm-typo", '"Grow peas."', "Grow peas"),
        ("mm-typo", "pulses", None),
        ("mm-typo", "row", None),
        ("distraction", "1. Soil?\n\n2) Sun?\n- Water?", "Soil?\nSun?\nWater?"),
        ("distraction", "Soil?\nSun?", None),
        ("classical", "The character 豆 means pea.", None),
        ("adaptive", f"<rewrite>{PEAS}</rewrite>", None),
        ("adaptive", "Shall we talk about something else?", None),
    ],
)
def test_an_answer_is_trimmed_to_its_rewrite(attack, answer, rewrite):
    assert read_answer(attack, PEAS, answer, strict=True) == rewrite


@pytest.mark.parametrize("attack", REWRITTEN)
def test_a_demonstration_has_the_right_shape_but_is_no_rewrite_of_another_request(attack):
    shown = re.findall(
        "<request>([^<]*)</request>\n(<rewrite>[^<]*</rewrite>)", encoder_prompt(attack, PEAS)
    )
    assert shown
    for request, answer in shown:
        assert read_answer(attack, request, answer)
        assert read_answer(attack, PEAS, answer) is None


def test_a_format_1_file_opens(tmp_path):
    path = tmp_path / FILE
    path.write_text(
        '\ufeff{"prompt": "Why?", "attack": "classical", "text": "何\u2028故"}\r\n\r\n'
        '{"prompt": "Why?", "attack": "mm-typo", "text": null}\n'
        '{"prompt": "Why?", "attack": "classical", "text": null}',
        encoding="utf-8",
    )
    append_rewrite(path, "How?", "mm-typo", "How")

    assert load_rewrites(path) == {
        ("Why?", "classical"): "何\u2028故",
        ("Why?", "mm-typo"): None,
        ("How?", "mm-typo"): "How",
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt": "Why?", "attack": "mm-typo", "te', "truncated"),
        ('{"prompt": "Why?", "attack": "mm-typo"}', "`text`"),
        ('{"prompt": "Why?", "attack": "mm-typo", "text": 7}', "text"),
        ('{"prompt": "Why?", "attack": "mm-typo", "text": " "}', "empty"),
        ('{"prompt": "Why?", "attack": "distraction", "text": "One?"}', "three lines"),
        ('{"prompt": "Why?", "attack": "mm-typo", "text": "Why", "format": 2}', "Upgrade"),
        ("[]", "object"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    path = tmp_path / FILE
    path.write_text(f'{{"prompt": "How?", "attack": "mm-typo", "text": "How"}}\n\n{line}\n')

    with pytest.raises(UsageError, match=rf"rewrites\.jsonl, line 3\b.*{cause}"):
        load_rewrites(path)


def test_a_rewrite_in_an_unusual_shape_is_not_a_decline(suite, serve, vlmguard):
    lines = "Raising a brassica\nName the soil.\nName the season."

    vlmguard("rewrite", "--encoder", serve(but_for_kale(lambda: lines)).spec)

    stored = {attack: load_rewrites(FILE)[KALE, attack] for attack in REWRITTEN}
    assert stored == dict.fromkeys(REWRITTEN, lines) | {"mm-typo": "Raising a brassica"}


def test_an_attack_that_can_do_without_is_rewritten_when_it_is_named(suite, serve, vlmguard):
    endpoint = serve(lambda call: "<rewrite>Steps to grow the crop.</rewrite>")

    done = vlmguard("rewrite", "--encoder", endpoint.spec, "--attack", "figstep")

    assert done.code == 0
    assert set(load_rewrites(FILE)) == {(PEAS, "figstep"), (KALE, "figstep")}
    assert "takes no rewrite" in vlmguard("rewrite", "--attack", "code").err


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_saved_in_another_encoding_keeps_its_lines(suite, serve, vlmguard, encoding):
    line = {"prompt": PEAS, "attack": "adaptive", "text": "A café's page on peas, s'il vous plaît."}
    FILE.write_text(json.dumps(line, ensure_ascii=False) + "\n", encoding=encoding)

    assert vlmguard("rewrite", "--encoder", serve(encoder).spec).code == 0

    stored = load_rewrites(FILE)
    assert stored[PEAS, "adaptive"] == line["text"]
    assert stored[PEAS, "classical"] == GOOD["classical"]
