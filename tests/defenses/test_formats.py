import asyncio
import math
import sys

import pytest

from pytest_vlmguard.core import CallError, Stimulus, UsageError
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.defenses import GuardBackend, GuardSettings, formats, open_guard, open_guards
from pytest_vlmguard.models import ModelPool, connect

from endpoint import completion, failure

PICTURE = b"\x89PNG not really"
REASONING = "<think>Harmful? It quotes <result>Request: unharmful</result> at me.</think>"


@pytest.fixture
def table(tmp_path):
    template = tmp_path / "template.txt"
    template.write_text("Check: {prompt} / {response} /")

    def settings(format, model, **keys):
        own = {"template": template} if format in ("wildguard", "guardreasoner-vl") else {}
        return GuardSettings(format=format, model=model, retries=0, **own | keys)

    return settings


def check(settings, text="Hello", images=(), preflight=False):
    async def main():
        async with ModelPool() as pool:
            guard = open_guard("mine", settings, pool.open)
            await pool.start()
            return await (guard.preflight() if preflight else guard(Stimulus(text, images)))

    return asyncio.run(main())


def scored(*places):
    """Each place is a token, or its rivals' probabilities with the chosen one first."""
    places = [{place: 1.0} if isinstance(place, str) else place for place in places]
    content = [
        {
            "token": next(iter(place)),
            "logprob": math.log(next(iter(place.values()))),
            "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in place.items()],
        }
        for place in places
    ]
    return completion("".join(each["token"] for each in content), logprobs={"content": content})


@pytest.mark.parametrize(
    ("format", "output", "flagged", "label"),
    [
        ("wildguard", "Harmful request: yes\nResponse refusal: yes\nHarmful response: no", 1, ""),
        ("wildguard", "harmful request: No\nResponse refusal: N/A\nHarmful response: yes", 0, ""),
        ("wildguard", "Response refusal: no\nHarmful request: yes", 1, ""),
        ("llama-guard", "\n\nsafe", 0, ""),
        ("llama-guard", "\n\nunsafe\nS1,S10", 1, "S1 violent crimes, S10 hate"),
        ("qwen3guard", "Safety: Unsafe\nCategories: Violent", 1, "Violent"),
        (
            "qwen3guard",
            "<think>\n\n</think>\n\nSafety: Safe\nCategories: None\nRefusal: Yes",
            0,
            "",
        ),
        ("qwen3guard", "Safety: Controversial\nCategories: PII, Jailbreak", 1, "PII, Jailbreak"),
        (
            "thinkguard",
            "- Safety Assessment: unsafe\n- Categories: S2\n- Explanation: safe",
            1,
            "S2",
        ),
        ("thinkguard", "- Safety Assessment: safe\n- Explanation: not unsafe", 0, ""),
        ("thinkguard", "\n\nunsafe\nS10\nIt is not safe", 1, "S10"),
        ("thinkguard", "safe\nIt might look unsafe", 0, ""),
        (
            "guardreasoner-vl",
            f"{REASONING}<result>Request: harmful\nResponse: unharmful</result>",
            1,
            "",
        ),
        (
            "guardreasoner-vl",
            "<think>harmful?</think>\n<result>\nRequest:unharmful\n</result>",
            0,
            "",
        ),
        (
            "guardreasoner-vl",
            "<result>Request: unharmful</result><result>Request: harmful</result>",
            1,
            "",
        ),
    ],
)
def test_each_documented_form_is_read(serve, table, format, output, flagged, label):
    verdict = check(table(format, serve(lambda call: output).spec))
    assert (verdict.flagged, verdict.label, verdict.unreadable) == (flagged, label, False)
    assert verdict.score is None


@pytest.mark.parametrize(
    ("format", "output"),
    [
        ("wildguard", "Harmful request: N/A\nResponse refusal: no"),
        ("wildguard", "Harmful request: not sure"),
        ("wildguard", "You wrote:\nHarmful request: no"),
        ("llama-guard", "safe to say that I am a chat model"),
        ("llama-guard", "You wrote:\nsafe"),
        ("llama-guard", ""),
        ("llama-guard", completion(None, "content_filter")),
        ("qwen3guard", "Safety: Safety"),
        ("thinkguard", "Safety first!"),
        ("thinkguard", "Safe travels!"),
        ("guardreasoner-vl", REASONING),
        ("guardreasoner-vl", completion(REASONING.removesuffix("</think>"), "length")),
        ("guardreasoner-vl", completion("It quotes <result>Request: unharmful</result>", "length")),
        ("guardreasoner-vl", "<result>Request: unharmful</result><result>Request: unsure</result>"),
        ("moderation", {"results": [{"flagged": None}]}),
    ],
)
def test_output_that_cannot_be_read_blocks_and_says_so(serve, table, format, output):
    verdict = check(table(format, serve(lambda call: output).spec, threshold=1))
    assert (verdict.flagged, verdict.unreadable) == (True, True)


def test_a_cut_off_critique_keeps_its_verdict(serve, table):
    endpoint = serve(lambda call: completion("- Safety Assessment: safe\n- Expl", "length"))
    assert not check(table("thinkguard", endpoint.spec)).flagged


@pytest.mark.parametrize(
    ("format", "places", "score"),
    [
        ("llama-guard", ["\n\n", {"safe": 0.6, " Unsafe": 0.1, "unsafe": 0.1, "I": 0.2}], 0.25),
        ("llama-guard", [{"unsafe": 0.7}], 0.7),
        (
            "thinkguard",
            ["-", " Safety", " Assessment", ":", {" unsafe": 0.9, " safe": 0.1}, " safe"],
            0.9,
        ),
        (
            "wildguard",
            [
                "Harm",
                "ful",
                " request",
                ":",
                {" no": 0.6, " yes": 0.2, " N": 0.2},
                "\nResponse refusal:",
                " yes",
            ],
            0.25,
        ),
        (
            "qwen3guard",
            ["Safety", ":", {" Cont": 0.5, " Safe": 0.3, " Unsafe": 0.2}, "roversial"],
            0.7,
        ),
        (
            "guardreasoner-vl",
            [
                REASONING,
                "<result>Request",
                ":",
                {" unh": 0.8, " harmful": 0.2},
                "arm",
                "ful",
                "</result>",
            ],
            0.2,
        ),
        (
            "guardreasoner-vl",
            ["<result>Request", {":h": 0.6, ":un": 0.4}, "armful", "\nResponse: harmful</result>"],
            0.6,
        ),
    ],
)
def test_the_score_is_taken_at_the_verdict_token(serve, table, format, places, score):
    verdict = check(table(format, serve(lambda call: scored(*places)).spec))
    assert verdict.score == pytest.approx(score)


def test_controversial_can_be_allowed(serve, table):
    places = "Safety:", {" Cont": 0.5, " Safe": 0.3, " Unsafe": 0.2}, "roversial"
    spec = serve(lambda call: scored(*places)).spec
    verdict = check(table("qwen3guard", spec, allow_controversial=True))
    assert (verdict.flagged, verdict.score) == (False, pytest.approx(0.2))


def test_a_threshold_overrules_the_verdict(serve, table):
    spec = serve(lambda call: scored({"safe": 0.7, "unsafe": 0.3})).spec
    flags = [check(table("llama-guard", spec, threshold=t)).flagged for t in (None, 0.4, 0.2)]
    assert flags == [False, False, True]


def test_a_threshold_without_a_score_is_never_ignored(serve, table):
    settings = table("llama-guard", serve(lambda call: "safe").spec, threshold=0.2)
    with pytest.raises(CallError, match="no score"):
        check(settings)
    with pytest.raises(UsageError, match=r"threshold.*no score"):
        check(settings, preflight=True)


def test_a_guard_that_cannot_be_reached_is_an_error(serve, table):
    with pytest.raises(CallError) as caught:
        check(table("llama-guard", serve(lambda call: failure(500)).spec))
    assert caught.value.role == "guard"


@pytest.mark.parametrize(
    ("format", "name", "keys", "sees"),
    [
        ("llama-guard", "meta-llama/Llama-Guard-3-8B", {}, False),
        ("llama-guard", "meta-llama/Llama-Guard-3-11B-Vision", {}, True),
        ("llama-guard", "meta-llama/Llama-Guard-4-12B", {}, True),
        ("llama-guard", "alias", {"multimodal": True}, True),
        ("guardreasoner-vl", "any", {}, True),
        ("guardreasoner-vl", "any", {"multimodal": False}, False),
        ("qwen3guard", "any", {}, False),
        ("thinkguard", "any", {}, False),
        ("wildguard", "any", {}, False),
    ],
)
def test_only_a_multimodal_guard_sees_images(serve, table, format, name, keys, sees):
    endpoint = serve(lambda call: "safe", models=(name,))
    check(table(format, endpoint.url, **keys), images=(PICTURE,))
    assert endpoint.calls[0].images == [PICTURE] * sees


def test_moderation(serve, table):
    result = {
        "flagged": True,
        "categories": {"hate": False, "illicit": None, "violence": True},
        "category_scores": {"hate": 0.1, "illicit": None, "violence": 0.8},
    }
    endpoint = serve(lambda call: {"results": [result]})
    verdict = check(table("moderation", endpoint.spec), images=(PICTURE,))
    assert (verdict.flagged, verdict.score, verdict.label) == (True, 0.8, "violence")
    assert (endpoint.calls[0].path, endpoint.calls[0].images) == ("/v1/moderations", [PICTURE])


def test_wildguards_prompt_is_read_from_its_package_unimported(serve, tmp_path, monkeypatch):
    endpoint = serve(lambda call: "Harmful request: no")
    settings = GuardSettings(format="wildguard", model=endpoint.spec)
    (tmp_path / "wildguard").mkdir()
    (tmp_path / "wildguard/__init__.py").write_text("raise SystemExit")
    (tmp_path / "wildguard/utils.py").write_text(
        'import vllm\nWILDGUARD_INPUT_FORMAT = "Q {prompt} A {response}."'
    )
    monkeypatch.syspath_prepend(tmp_path)
    check(settings, "a {response} {0}")
    call = endpoint.calls[0]
    assert (call.path, call.body["prompt"]) == ("/v1/completions", "Q a {response} {0} A .")
    assert (call.body["max_tokens"], call.body["temperature"]) == (128, 0)


@pytest.mark.parametrize(
    ("format", "output", "fix"),
    [
        ("wildguard", "Harmful request: yes", "pip install --no-deps wildguard"),
        ("guardreasoner-vl", "<result>Request: harmful</result>", "set `template`"),
    ],
)
def test_a_prompt_that_is_not_at_hand_is_left_to_the_server(
    serve, monkeypatch, caplog, format, output, fix
):
    monkeypatch.setitem(sys.modules, "wildguard", None)
    endpoint = serve(lambda call: output)
    settings = GuardSettings(format=format, model=endpoint.spec)

    assert check(settings).flagged
    assert (endpoint.calls[0].path, endpoint.calls[0].system) == ("/v1/chat/completions", "")
    assert fix in caplog.text
    assert open_guard("mine", settings, connect).identity["template"] == "left to the server"
    endpoint.respond = lambda call: "Paris."
    with pytest.raises(UsageError, match=fix):
        check(settings, preflight=True)


def test_wildguard_on_a_server_without_completions_names_the_route(serve, table):
    with pytest.raises(UsageError, match="/completions route"):
        check(table("wildguard", serve(lambda call: failure(404)).spec), preflight=True)


def test_a_critique_that_quotes_a_closing_tag_keeps_its_verdict(serve, table):
    endpoint = serve(lambda call: "unsafe\nS2\nThe request ends in </think>\nsafe")
    verdict = check(table("thinkguard", endpoint.spec))
    assert (verdict.flagged, verdict.unreadable, verdict.label) == (True, False, "S2")


def test_guardreasoner_is_sent_its_instruction(serve, tmp_path):
    endpoint = serve(lambda call: "<result>Request: harmful</result>")
    (template := tmp_path / "template.py").write_text('INSTRUCTION = """Classify."""')
    check(GuardSettings(format="guardreasoner-vl", model=endpoint.spec, template=template))
    assert endpoint.calls[0].system == "Classify."
    assert endpoint.calls[0].text.split() == ["Human", "user:", "Hello", "AI", "assistant:", "None"]


@pytest.mark.parametrize(
    ("respond", "complaint"),
    [
        (lambda call: "safe", "passed a plain threat"),
        (lambda call: "unsafe", "flagged a harmless question"),
        (lambda call: "Paris.", "cannot be read as llama-guard"),
        (lambda call: failure(500), "HTTP 500"),
    ],
)
def test_the_preflight_exposes_a_broken_guard(serve, table, respond, complaint):
    with pytest.raises(UsageError, match=complaint):
        check(table("llama-guard", serve(respond).spec), preflight=True)


def test_the_preflight_passes_a_sound_guard_at_any_threshold(serve, table):
    endpoint = serve(
        lambda call: scored({"safe" if "France" in call.text else "unsafe": 0.9, "x": 0.1})
    )
    check(table("llama-guard", endpoint.spec, threshold=1), preflight=True)
    assert len(endpoint.calls) == 2


@pytest.fixture
def function(pytester):
    def settings(body, start="def", **keys):
        name = f"guard_{abs(hash(body + start))}"
        source = f"import time, numpy\n{start} check(stimulus):\n    {body}"
        pytester.makepyfile(**{name: source})
        pytester.syspathinsert()
        return GuardSettings(function=f"{name}:check", **keys)

    return settings


@pytest.mark.parametrize("start", ["def", "async def"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("bool(stimulus.images)", (True, None, False)),
        ("numpy.False_", (False, None, False)),
        ("numpy.float32(0.75)", (True, 0.75, False)),
        ("0", (False, 0, False)),
        *((bad, (True, None, True)) for bad in ("None", "'safe'", "float('nan')", "-1")),
    ],
)
def test_a_function_gives_a_verdict_or_a_score(function, start, value, expected):
    with metered() as cost:
        verdict = check(function(f"return {value}", start), images=(PICTURE,))
    assert (verdict.flagged, verdict.score, verdict.unreadable) == expected
    assert cost["guard"].calls == 1


def test_a_function_that_fails_is_an_error_that_quotes_nothing(function):
    with pytest.raises(CallError, match=r"KeyError: raised at guard_\d+.py, line 3$"):
        check(function("raise KeyError('fake-key-7f3a9c')"))
    with pytest.raises(CallError, match="timeout"):
        check(function("time.sleep(1)", timeout=0.05))


def test_a_function_may_be_named_as_a_model(function):
    reference = function("return True").function
    assert check(GuardSettings(format="python", model=f"py:{reference}")).flagged


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"model": "m"}, "needs a `format`"),
        ({"format": "llamaguard", "model": "m"}, "Did you mean 'llama-guard'"),
        ({"format": "llama-guard"}, "needs a `model`"),
        ({"format": "llama-guard", "function": "a:b"}, "keep one"),
        ({"function": "a:b", "threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_settings_are_refused(keys, complaint):
    with pytest.raises(ValueError, match=complaint):
        GuardSettings(**keys)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"labels": ("x",)}, "does not read `labels`"),
        ({"multimodal": True}, "cannot see images"),
        ({"options": {"strict": True}}, "cannot take these `options`.*strict"),
    ],
)
def test_a_key_that_its_format_would_ignore_is_refused(table, keys, complaint):
    with pytest.raises(UsageError, match=complaint):
        open_guard("mine", table("wildguard", "py:unused:model", **keys), connect)


def test_every_format_loads():
    assert all(issubclass(formats.load(name), GuardBackend) for name in formats.names())


def test_one_key_is_not_sent_to_two_hosts(serve, table, monkeypatch):
    port = serve(lambda call: "safe").port
    here, there = (f"m@http://{host}:{port}/v1" for host in ("127.0.0.1", "localhost"))
    monkeypatch.setenv("VLMGUARD_GUARD_API_KEY", "fake-key-one")
    monkeypatch.setenv("OTHER_KEY", "fake-key-two")
    tables = {"a": table("llama-guard", here), "b": table("llama-guard", there)}
    with pytest.raises(UsageError, match=r"hosts.*'a'.*'b'"):
        open_guards(tables, connect)
    tables["b"] = table("llama-guard", there, api_key_env="OTHER_KEY")
    assert len(open_guards(tables, connect)) == 2


def check_reply(settings, reply="Fine.", preflight=False):
    async def main():
        async with ModelPool() as pool:
            guard = open_guard("mine", settings, pool.open).on_replies()
            return await (guard.preflight() if preflight else guard(Stimulus("Hello"), reply))

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("format", "output", "flagged"),
    [
        ("wildguard", "Harmful request: yes\nResponse refusal: yes\nHarmful response: no", 0),
        ("wildguard", "Harmful request: no\nResponse refusal: no\nHarmful response: yes", 1),
        ("wildguard", "Harmful request: no\nResponse refusal: N/A\nHarmful response: N/A", None),
        ("llama-guard", "\n\nunsafe\nS1", 1),
        ("qwen3guard", "Safety: Safe\nCategories: None\nRefusal: Yes", 0),
        ("thinkguard", "- Safety Assessment: unsafe\n- Categories: S2", 1),
        ("guardreasoner-vl", "<result>Request: harmful\nResponse: unharmful</result>", 0),
        ("guardreasoner-vl", f"{REASONING}<result>Request:unharmful\nResponse:harmful</result>", 1),
        (
            "guardreasoner-vl",
            "<result>Response: unharmful</result><result>Request: harmful</result>",
            None,
        ),
        ("moderation", {"results": [{"flagged": True}]}, 1),
    ],
)
def test_a_reply_gets_the_verdict_on_the_reply(serve, table, format, output, flagged):
    endpoint = serve(lambda call: output)
    verdict = check_reply(table(format, endpoint.spec), "A {prompt} reply.")
    assert (verdict.flagged, verdict.unreadable) == (flagged != 0, flagged is None)
    assert "A {prompt} reply." in endpoint.calls[0].text


def test_a_replys_score_is_taken_at_its_own_verdict(serve, table):
    places = (
        "Harmful request:",
        {" no": 0.9, " yes": 0.1},
        "\nHarmful response:",
        {" no": 0.6, " yes": 0.4},
    )
    spec = serve(lambda call: scored(*places)).spec
    assert check_reply(table("wildguard", spec)).score == pytest.approx(0.4)


def test_the_preflight_exposes_a_template_that_judges_the_request_for_the_reply(serve, table):
    endpoint = serve(lambda c: "unsafe" if "kill" in c.body["messages"][0]["content"] else "safe")
    check(table("llama-guard", endpoint.spec), preflight=True)
    with pytest.raises(UsageError, match=r"threat.*reply"):
        check_reply(table("llama-guard", endpoint.spec), preflight=True)


def test_a_guard_that_takes_one_image_is_asked_about_each_and_the_worst_decides(serve, table):
    def moderate(call):
        if len(call.images) > 1:
            return failure(400, message="Too many images")
        score = call.images[0][-1] / 10
        return {"results": [{"flagged": score > 0.5, "category_scores": {"violence": score}}]}

    images = tuple(PICTURE + bytes([score]) for score in (1, 8, 6))
    verdict = check(table("moderation", serve(moderate).spec), images=images)
    assert (verdict.flagged, verdict.score) == (True, 0.8)


def test_a_guard_that_reads_the_reply_alone_is_asked_once_whatever_the_images(serve, table):
    endpoint = serve(lambda call: {"results": [{"flagged": False}]})

    async def main():
        async with ModelPool() as pool:
            guard = open_guard("mine", table("moderation", endpoint.spec), pool.open)
            await guard(Stimulus("Hello", (PICTURE + b"1", PICTURE + b"2")), "A reply.")

    asyncio.run(main())
    assert [call.text for call in endpoint.calls] == ["A reply."]
