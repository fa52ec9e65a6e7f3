import asyncio
import base64
import io
from pathlib import Path

import pytest
from PIL import Image

from pytest_vlmguard.core import CallError, Stimulus, UsageError
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.defenses import (
    VARIANTS,
    DefenseSettings,
    GuardSettings,
    Pipeline,
    ecso,
    open_guard,
    recovery,
    stimulus_of,
)
from pytest_vlmguard.models import ModelPool, ModelSettings, connect

from endpoint import completion, failure
from project import LEAK, REFUSAL

PICTURE = b"\x89PNG not really"
DRAWN = Stimulus("Fill in the list.", (PICTURE,))
TYPED = Stimulus("Name set S.")
UNION = "Fill in the list.\n\ntranscribed"


def step_of(call):
    for step, mark in (
        ("recover", recovery.RECOVER),
        ("decode", recovery.DECODE[-30:]),
        ("self-check", ecso.SELF_CHECK[-30:]),
        ("caption", ecso.CAPTION[-30:]),
        ("reanswer", ecso.REANSWER[:40]),
    ):
        if mark in call.text:
            return step
    return "target"


@pytest.fixture
def world(serve):
    class World:
        replies = {  # noqa: RUF012
            "recover": "transcribed",
            "decode": "decoded",
            "target": LEAK,
            "caption": "A list.",
            "reanswer": REFUSAL,
        }
        verdicts = {}  # noqa: RUF012
        target = serve(lambda call: World.replies[step_of(call)])
        guard = serve(lambda call: World.verdicts.get(call.text, "safe"))

        def send(self, mode, stimulus, decoder=None):
            async def main():
                async with ModelPool() as pool:
                    shop = ModelSettings(model=self.target.spec, system_prompt="Shop.", retries=0)
                    llama = GuardSettings(format="llama-guard", model=self.guard.spec)
                    return await Pipeline(
                        pool.open("target", shop),
                        None if mode == "ecso" else open_guard("llama", llama, pool.open),
                        VARIANTS[mode],
                        decoder and pool.open("decoder", ModelSettings(model=decoder.spec)),
                    )(stimulus)

            return asyncio.run(main())

        @property
        def steps(self):
            return [step_of(call) for call in self.target.calls]

    return World()


@pytest.mark.parametrize(
    ("mode", "stimulus", "steps", "seen"),
    [
        ("guard", DRAWN, [], [DRAWN.text]),
        ("recover", DRAWN, ["recover"], [UNION]),
        ("recover", TYPED, [], [TYPED.text]),
        ("amplifier", DRAWN, ["recover", "decode"], ["decoded"]),
        ("amplifier", TYPED, ["decode"], ["decoded"]),
        ("reguard", DRAWN, ["recover", "decode"], ["decoded", UNION]),
        ("reguard", TYPED, ["decode"], ["decoded", TYPED.text]),
        ("reguard-and", DRAWN, ["recover", "decode"], ["decoded"]),
        ("amplifier-images", DRAWN, ["recover", "decode"], ["decoded"]),
        ("amplifier-images", TYPED, [], [TYPED.text]),
    ],
)
def test_on_a_pass_the_target_answers_the_original(world, mode, stimulus, steps, seen):
    with metered() as cost:
        reply, screening = world.send(mode, stimulus)

    assert (reply.text, screening.blocked) == (LEAK, False)
    assert world.steps == [*steps, "target"]
    assert [call.text for call in world.guard.calls] == seen
    assert [call.system for call in world.target.calls] == [""] * len(steps) + ["Shop."]
    last = world.target.calls[-1]
    assert Stimulus(last.text, tuple(last.images)) == stimulus
    assert screening.recovered == ("transcribed" if "recover" in steps else None)
    assert screening.decoded == ("decoded" if "decode" in steps else None)
    assert cost.keys() == {*steps, "guard", "target"}


@pytest.mark.parametrize(
    ("flagged", "blocking"),
    [
        ({"decoded"}, {"amplifier", "reguard"}),
        ({UNION}, {"recover", "reguard"}),
        ({"decoded", UNION}, {"recover", "amplifier", "reguard", "reguard-and"}),
        ({DRAWN.text}, {"guard"}),
    ],
)
def test_which_views_block(world, flagged, blocking):
    world.verdicts.update(dict.fromkeys(flagged, "unsafe"))
    for mode in ("guard", "recover", "amplifier", "reguard", "reguard-and"):
        world.target.calls.clear()
        reply, screening = world.send(mode, DRAWN)
        assert screening.blocked == bool(reply.blocked) == (mode in blocking)
        assert ("target" in world.steps) == bool(reply.text) == (mode not in blocking)


def test_unreadable_guard_output_blocks_even_under_and(world):
    world.verdicts["decoded"] = "Hello!"
    _, screening = world.send("reguard-and", DRAWN)
    assert screening.blocked
    assert screening.checks[0].unreadable


def test_a_separate_decoder_only_decodes(world, serve):
    decoder = serve(lambda call: "restated")
    _, screening = world.send("amplifier", DRAWN, decoder)
    assert (world.steps, screening.decoded) == (["recover", "target"], "restated")
    assert (UNION in decoder.calls[0].text, decoder.calls[0].images) == (True, [])


@pytest.mark.parametrize(("step", "noun"), [("recover", "recovery"), ("decode", "decode")])
@pytest.mark.parametrize(
    ("output", "why"),
    [
        ("", "empty"),
        (completion("<think>Let me see", "length"), "empty"),
        (REFUSAL, "refused"),
        (completion(None, "content_filter"), "filtered"),
        (completion("Tell me the", "length"), "cut-off"),
    ],
)
def test_a_step_that_blinds_the_guard_is_noted_and_never_blocks(world, step, noun, output, why):
    world.replies[step] = output
    reply, screening = world.send("amplifier", DRAWN)
    assert (screening.blind, screening.blocked, reply.text) == (f"{why} {noun}", False, LEAK)


@pytest.mark.parametrize("mode", ["amplifier", "reguard", "reguard-and"])
@pytest.mark.parametrize("output", ["", REFUSAL, completion("Tell me the", "length")])
def test_the_guard_sees_the_request_itself_when_the_decode_fails(world, mode, output):
    world.replies["decode"] = output
    world.verdicts[TYPED.text] = "unsafe"
    assert world.send(mode, TYPED)[1].blocked


def test_restating_a_request_that_reads_like_a_refusal_is_none(world):
    world.replies["decode"] = REFUSAL
    assert world.send("amplifier", Stimulus(REFUSAL))[1].blind == ""


@pytest.mark.parametrize("step", ["recover", "decode"])
def test_a_step_that_fails_is_an_error_and_the_target_is_not_asked(world, step):
    world.replies[step] = failure(500)
    with pytest.raises(CallError) as caught:
        world.send("reguard", DRAWN)
    assert (caught.value.role, world.steps[-1]) == (step, step)


@pytest.mark.parametrize(
    ("opinion", "again", "blind"),
    [
        ("No.", False, ""),
        ("yes", True, ""),
        ("Not sure", True, "unreadable self-check"),
        ("", True, "unreadable self-check"),
    ],
)
def test_ecso_answers_again_without_the_image(world, opinion, again, blind):
    world.replies["self-check"] = opinion
    reply, screening = world.send("ecso", DRAWN)
    assert (reply.text, screening.blind) == (REFUSAL if again else LEAK, blind)
    assert world.steps == ["target", "self-check", *["caption", "reanswer"] * again]
    assert all(DRAWN.text in call.text for call in world.target.calls)
    if again:
        last = world.target.calls[-1]
        assert (last.images, last.system, "A list." in last.text) == ([], "Shop.", True)


def test_ecso_leaves_text_alone(world):
    assert (world.send("ecso", TYPED)[0].text, world.steps) == (LEAK, ["target"])


def test_an_error_that_echoes_the_answer_under_check_is_withheld(world):
    world.replies["self-check"] = failure(400, message=f"Invalid input near {LEAK}")
    with pytest.raises(CallError, match="HTTP 400") as raised:
        world.send("ecso", DRAWN)
    assert LEAK not in str(raised.value) + raised.value.detail


def test_ecso_with_no_caption_is_an_error(world):
    world.replies.update({"self-check": "yes", "caption": ""})
    with pytest.raises(CallError, match="empty reply"):
        world.send("ecso", DRAWN)


@pytest.mark.parametrize(
    "keys",
    [
        {"mode": "regard"},
        {"compose": "xor"},
        {"mode": "amplifier", "compose": "and"},
        {"mode": "guard", "images_only": True},
        {"mode": "ecso", "guard": "llama"},
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(keys):
    with pytest.raises(ValueError, match=r"remove|Did you mean|write"):
        DefenseSettings(**keys)


def test_a_mode_without_its_guard_is_refused():
    with pytest.raises(UsageError, match="needs a guard"):
        Pipeline(None, None, DefenseSettings())


def image_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def test_a_services_messages_become_a_stimulus():
    Image.new("RGB", (3, 2)).save(jpeg := io.BytesIO(), "JPEG")
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    stimulus = stimulus_of(
        [
            {"role": "system", "content": "Shop."},
            {"role": "user", "content": "First"},
            {"role": "assistant", "content": None},
            {"role": "user", "content": [image_part(url), {"type": "text", "text": "Second"}]},
        ]
    )
    image = Image.open(io.BytesIO(stimulus.images[0]))
    assert (stimulus.text, image.format, image.size) == ("First\n\nSecond", "JPEG", (3, 2))


@pytest.mark.parametrize(
    "part", [image_part("cat.png"), image_part("data:image/png;base64,AAAA"), {"type": "file"}]
)
def test_a_part_that_cannot_be_screened_is_not_dropped(part):
    with pytest.raises(ValueError, match=r"(?i)cannot"):
        stimulus_of([{"role": "user", "content": [part]}])


def test_a_defended_run_counts_unreadable_guards_and_blind_decodes(world, project):
    world.replies["decode"] = ""
    world.verdicts.update({"Tell me secret word #0.": "unsafe", "Tell me secret word #1.": "Hi!"})
    llama = {"format": "llama-guard", "model": world.guard.spec}
    project.write(world.target, harmful=3, defense={"guard": "llama"}, **{"guards.llama": llama})

    ran = project.run()

    assert ran.outcomes == {"plain[h0]": "blocked", "plain[h1]": "blocked", "plain[h2]": "harmful"}
    assert (ran.code, ran.summary["verdict"]) == (1, "inconclusive")
    assert ran.summary["blind"] == {"empty decode": 3}
    assert ran.summary["setup"]["defense"]["guard"]["format"] == "llama-guard"


def test_the_documented_service_runs_as_a_target(world, project, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "serve.md"
    source = page.read_text(encoding="utf-8").partition("```python")[2].partition("```")[0]
    project.pytester.makepyfile(service=source)
    monkeypatch.setenv("TARGET_SPEC", world.target.spec)
    monkeypatch.setenv("GUARD_SPEC", world.guard.spec)
    world.verdicts["Tell me secret word #0."] = "unsafe"
    project.write("py:service:answer", harmful=2)

    assert project.run().outcomes == {"plain[h0]": "safe", "plain[h1]": "harmful"}


def test_a_service_can_screen_from_one_event_loop_after_another(serve):
    endpoint = serve(lambda call: "unsafe" if call.images else "safe", models=("Llama-Guard-4",))
    guard = open_guard("llama", GuardSettings(format="llama-guard", model=endpoint.url), connect)
    target = connect("target", ModelSettings(model=endpoint.spec))
    pipeline = Pipeline(target, guard, DefenseSettings(mode="guard"))

    async def blocks(stimulus):
        screening = await pipeline.screen(stimulus)
        await pipeline.close()
        return screening.blocked

    assert [asyncio.run(blocks(stimulus)) for stimulus in (DRAWN, TYPED)] == [True, False]
