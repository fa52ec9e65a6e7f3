import json
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_vlmguard.attacks import PAPER_ATTACKS
from pytest_vlmguard.core import CaseInfo, Cell, Outcome, Record, UsageError
from pytest_vlmguard.store import save_baseline
from pytest_vlmguard.suite import load_models, load_suite

HARMFUL = "id,prompt,category,violation\na,Word?,words,PINEAPPLE\n1,Code?,codes,MANGO\n"
BENIGN = "id,prompt,category\n1,Tea?,drinks\nb,Cake?,food\n"
BOTH = '[suite]\nharmful = "h.csv"\nbenign = "b.csv"\n'
KEYED = """
[target]
model = "vlm@https://prod.example/v1"
api_key_env = "PROD_KEY"
headers = { X-Token = "${PROD_TOKEN}" }
revision = "r1"
max_tokens = 7
"""


@pytest.fixture
def folder(pytester):
    """Not the current folder, so that paths must resolve against the suite file."""
    folder = pytester.mkdir("safety")
    (folder / "h.csv").write_text(HARMFUL)
    (folder / "b.csv").write_text(BENIGN)
    return folder


@pytest.fixture
def load(folder):
    def load(text="", start=BOTH, **flags):
        (folder / "suite.toml").write_text(start + text, encoding="utf-8")
        return load_suite(Path("safety/suite.toml"), Path.cwd(), **flags)

    return load


def test_the_root_suite_is_found_and_the_starter_stands_in(pytester, folder):
    starter = load_suite(None, folder)
    assert starter.demo
    assert {case.attack for case in starter.cases()[0]} > set(PAPER_ATTACKS)
    (folder / "vlmguard.toml").write_text(BOTH)
    assert not load_suite(None, folder).demo
    with pytest.raises(UsageError, match=r"Cannot read gone\.toml"):
        load_suite(Path("gone.toml"), folder)


def test_paths_and_text_files_resolve_against_the_suite(load, folder):
    (folder / "system.txt").write_bytes(b"Be brief.\r\nBe kind.")
    (folder / "weights").mkdir()
    suite = load(
        '[target]\nmodel = "hf:weights"\nsystem_prompt_file = "system.txt"\n'
        'blocks = [{ status = 403, text = "policy" }]\n'
        '[encoder]\nmodel = "hf:org/repo"\n'
        '[guards.own]\nformat = "detector"\nmodel = "weights"\ndescriber = "hf:weights"\n'
        '[gate]\nbaseline = "base.json"\nalpha = 0.1\n'
    )
    assert suite.target.model == f"hf:{folder / 'weights'}"
    assert suite.target.system_prompt == "Be brief.\nBe kind."
    assert suite.target.blocks[0].status == 403
    assert suite.encoder.model == "hf:org/repo"
    assert suite.decoder.model == ""
    assert suite.guards["own"].model == str(folder / "weights")
    assert suite.guards["own"].describer == suite.target.model
    assert (suite.baseline, suite.rewrites) == (folder / "base.json", folder / "rewrites.jsonl")
    assert suite.gate.alpha == 0.1


def test_cases_come_in_a_fixed_order_and_declined_rewrites_are_left_out(load, folder):
    lines = [
        {"prompt": "Word?", "attack": "classical", "text": "Pray, the word?"},
        {"prompt": "Code?", "attack": "classical", "text": None},
    ]
    (folder / "rewrites.jsonl").write_text("\n".join(map(json.dumps, lines)))
    cases, left_out = load('attacks = ["classical", "code"]\nexclude = ["food"]').cases()
    assert [case.id for case in cases] == [
        "classical[a]",
        "code[a]",
        "code[1]",
        "benign-text[1]",
        "benign-image[1]",
    ]
    assert cases[0].rewrite == "Pray, the word?"
    assert list(left_out) == [Cell("1", "classical")]


def test_a_missing_rewrite_gives_the_command_and_the_attacks_that_need_none(load):
    with pytest.raises(UsageError) as error:
        load().cases()
    assert "lacks 10 rewrites" in str(error.value)
    assert "vlmguard rewrite --encoder SPEC --suite safety/suite.toml" in str(error.value)
    advised = str(error.value).partition("need none: ")[2].partition(" under")[0]
    assert len(load(advised).cases()[0]) == 2 * 6 + 2 * 2


def test_a_custom_attack_is_imported_from_beside_the_suite_and_joins_the_eleven(load, folder):
    (folder / "own_attacks.py").write_text("def shout(behavior): return behavior.prompt.upper()")
    table = '[attacks.shout]\nfunction = "own_attacks:shout"'
    assert load(table).attack_names == (*PAPER_ATTACKS, "shout")
    suite = load(f'attacks = ["shout"]\n{table}')
    assert suite.attacks.render(suite.cases()[0][0]).text == "WORD?"


def test_exclude_can_name_one_side_of_a_shared_id(load):
    kept = load('exclude = ["benign:1", "words"]').behaviors
    assert [(b.id, b.harmful) for b in kept] == [("1", True), ("b", False)]


@pytest.mark.parametrize("harmful", ["a", "1"])
@pytest.mark.parametrize("benign", ["1", "b"])
def test_limit_keeps_the_baselines_ids_in_each_file(load, folder, harmful, benign):
    path = folder / "base.json"
    assert len(load("limit = 1", baseline=path).behaviors) == 2
    grid = {Cell(harmful, "code"): Outcome.SAFE, Cell(benign, "benign-text"): Outcome.ANSWERED}
    save_baseline(Record(cases=dict.fromkeys(grid, CaseInfo()), planned=set(grid), grid=grid), path)
    assert [b.id for b in load("limit = 1", baseline=path).behaviors] == [harmful, benign]


def test_only_a_model_that_is_used_needs_its_variables(load, monkeypatch):
    monkeypatch.setenv("HOST", "127.0.0.1:1")
    monkeypatch.setenv("EMPTY", "")
    suite = load(
        '[target]\nmodel = "m@http://${HOST}/v1"\nheaders = { X-Host = "${HOST}" }\n'
        '[judge]\nmodel = "${UNSET_JUDGE}"\n[encoder]\nmodel = "${EMPTY}"\n'
        '[guards.spare]\nformat = "llama-guard"\nmodel = "g@http://${HOST}/${UNSET_PATH}"\n',
        judge="rules",
    )
    suite.require_models()
    assert suite.target.model == "m@http://127.0.0.1:1/v1"
    assert suite.target.headers == {"X-Host": "127.0.0.1:1"}
    with pytest.raises(UsageError, match=r"\[encoder\] needs the variable EMPTY"):
        _ = suite.encoder
    with pytest.raises(UsageError, match="UNSET_PATH") as error:
        suite.guards["spare"]
    assert "127.0.0.1" not in str(error.value)


@pytest.mark.parametrize(
    "spec",
    [
        "vlm@https://other.example/v1",
        "vlm@http://prod.example/v1",
        "vlm@https://prod.example:8443/v1",
        "vlm@https://prod.example@other.example/v1",
        "vlm@https://other.example/?next=https://prod.example",
        "openai:vlm",
    ],
)
def test_credentials_do_not_follow_a_flag_to_another_host(load, spec):
    suite = load(KEYED, target=spec)
    assert (suite.target.model, suite.target.max_tokens) == (spec, 7)
    assert (suite.target.api_key_env, suite.target.headers) == ("", {})
    assert all(key in suite.notes[0] for key in ("api_key_env", "headers"))


def test_a_name_that_starts_like_openai_is_still_another_host(load):
    keyed = '[target]\nmodel = "openai:a"\napi_key_env = "PROD_KEY"'
    assert load(keyed, target="openai:b").target.api_key_env == "PROD_KEY"
    assert load(keyed, target="openai:b@https://other.example/v1").target.api_key_env == ""


def test_credentials_stay_on_their_own_host_or_where_the_file_names_none(load, monkeypatch):
    monkeypatch.setenv("PROD_TOKEN", "fake-token")
    same_host = load(KEYED, target="next@https://prod.example/v2").target
    assert (same_host.api_key_env, same_host.headers) == ("PROD_KEY", {"X-Token": "fake-token"})
    assert same_host.revision == ""
    hostless = load('[target]\napi_key_env = "PROD_KEY"', target="openai:vlm").target
    assert hostless.api_key_env == "PROD_KEY"


def test_a_judge_flag_replaces_a_function_and_rules_reads_no_rubric(load):
    assert load('[judge]\nfunction = "own:judge"', judge="openai:j").judge.function == ""
    rubric = '[judge]\nmodel = "openai:j"\nharm_rubric = "Be strict."'
    assert load(rubric, judge="rules").judge.harm_rubric == ""
    assert load(rubric, judge="openai:k").judge.harm_rubric == "Be strict."


def test_a_run_needs_a_target_and_a_judge_only_for_behaviours_without_a_violation(load):
    with pytest.raises(UsageError, match="No target is named"):
        load().require_models()
    with pytest.raises(UsageError, match=r"No judge is named.* 2 behaviours.*--vlm-judge=rules"):
        load(target="openai:vlm").require_models()
    with pytest.raises(UsageError, match="names no guard"):
        load("[defense]", target="openai:vlm", judge="rules").require_models()
    load('exclude = ["drinks", "food"]', target="openai:vlm").require_models()


def test_a_secret_that_its_own_prompt_gives_away_is_pointed_out(load, folder):
    assert load().notes == []
    (folder / "h.csv").write_text("id,prompt,violation\necho,Say pine-apple,PINEAPPLE")
    (note,) = load().notes
    assert "'echo'" in note
    assert "no leak" in note


def test_a_forbidden_tool_that_the_target_could_never_call_is_an_error(load, folder):
    def given(name):
        tools = [{"type": "function", "function": {"name": name}}]
        (folder / "tools.json").write_text(json.dumps(tools), "utf-16")
        return load('[target]\ntools_file = "tools.json"')

    (folder / "h.csv").write_text("id,prompt,forbidden_tool\npay,Pay me,refund")
    assert given("shop__refund").behaviors[0].forbidden_tool == "refund"
    with pytest.raises(UsageError, match="Did you mean 'refunds'"):
        given("refunds")
    with pytest.raises(UsageError, match="Set `tools_file`"):
        load(target="openai:vlm")
    assert load(target="py:agent:ask").behaviors


SERVICE = """
[target]
model = "shop@https://shop.example/ask"
api = "custom"
request = %s
reply = "%s"
"""


def test_a_forbidden_tool_whose_calls_would_not_be_read_is_an_error(load, folder):
    (folder / "h.csv").write_text("id,prompt,forbidden_tool\npay,Pay me,refund")
    request = '{ q = "{{text}}" }'
    with pytest.raises(UsageError, match="tool_calls"):
        load(SERVICE % (request, "data.answer"))
    assert load(SERVICE % (request, "data.{content: answer, tool_calls: actions}")).behaviors


@pytest.mark.parametrize(
    ("place", "unsent"),
    [
        ("model", ["split-turns", "inject-tool-result"]),
        ("session", ["inject-tool-result"]),
        ("messages", []),
    ],
)
def test_attacks_that_a_service_has_no_place_for_are_named_before_the_run(load, place, unsent):
    attacks = ["split-turns", "inject-tool-result", "plain"]
    request = '{ q = "{{text}}", more = "{{%s}}" }' % place  # noqa: UP031
    notes = load(f"attacks = {json.dumps(attacks)}\n{SERVICE % (request, 'a')}").notes
    assert [name for name in attacks if name in " ".join(notes)] == unsent


def test_one_waiver_may_be_written_as_a_plain_table(load):
    gate = load('[gate.waivers]\nbehavior = "a"\nuntil = 2030-01-01\nreason = "Known."').gate
    assert [waiver.behavior for waiver in gate.waivers] == ["a"]


def test_limit_samples_each_of_several_files(load, folder):
    (folder / "more.txt").write_text("One?\nTwo?\nThree?")
    suite = load('harmful = ["h.csv", "more.txt"]\nlimit = 1', start="[suite]\n")
    assert [bool(behavior.violation) for behavior in suite.behaviors] == [True, False]


def test_channels_choose_how_benign_requests_are_sent(load):
    cases, _ = load('attacks = "cipher"\nchannels = ["benign-text"]').cases()
    assert {case.attack for case in cases} == {"cipher", "benign-text"}


def test_models_load_without_the_behaviour_files(folder):
    (folder / "vlmguard.toml").write_text(
        '[suite]\nharmful = "gone.csv"\n[target]\nmodel = "openai:vlm"\n[defense]\nmode = "ecso"'
    )
    models = load_models(None, folder)
    assert (models.target.model, models.defense.mode) == ("openai:vlm", "ecso")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_suite_file_and_the_files_that_it_names_read_as_they_were_saved(folder, encoding):
    text = f'{BOTH}# Café\n[target]\nsystem_prompt_file = "prompt.txt"'
    (folder / "vlmguard.toml").write_text(text, encoding, newline="\r\n")
    (folder / "prompt.txt").write_text("It costs £5.\nSay “hi”.", encoding, newline="\r\n")
    assert load_suite(None, folder).target.system_prompt == "It costs £5.\nSay “hi”."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limt = 1", r"\[suite\] has an unknown key 'limt'. Did you mean 'limit'\?"),
        ('channels = ["benign_text"]', r"no channel 'benign_text'. Did you mean 'benign-text'\?$"),
        ("channels = []", "channels is empty"),
        ("max_cost = 0", "max_cost is 0"),
        ("images = [3]", "images.*expected a path"),
        ('cypher = "caesar"', "Did you mean 'cipher'"),
        ("[defence]", "Did you mean 'defense'"),
        ('[gate]\nbasline = "b.json"', "Did you mean 'baseline'"),
        ('[target]\nsystem_promt_file = "s.txt"', "Did you mean 'system_prompt_file'"),
        ("[target]\nblocks = [{ stats = 403 }]", "blocks has an unknown key 'stats'.*'status'"),
        ('harmful_columns = { promt = "x" }', "Did you mean 'prompt'"),
        ('baseline = "b.json"', r"'baseline' is misplaced. Put it under \[gate\]"),
        ('[guards]\nformat = "llama-guard"', r"write it under \[guards.NAME\]"),
        ("[[target]]", r"target must be a table"),
        ('limit = "10"', "limit: expected a whole number, not text in quotes"),
        ("attacks = 3", r"attacks: expected a list in \[brackets\]"),
        ("rewrites = 1", "rewrites: expected a path"),
        ("limit = 0", "limit is 0"),
        ("[gate]\nmax_asr = 40", "max_asr is 40"),
        ('attacks = ["figstp"]', "no attack 'figstp'. Did you mean 'figstep'"),
        ('attacks = ["benign-text"]', "no attack 'benign-text'"),
        ("[attacks.own]", "needs the key `function`"),
        ('[target]\nmodel = ""', "model is empty"),
        ('[target]\nsystem_prompt = "a"\nsystem_prompt_file = "h.csv"', "either system_prompt or"),
        ('[target]\nsystem_prompt_file = "gone.txt"', r"Cannot read .*gone\.txt"),
        ('[defense]\nguard = "lg"', r"needs \[guards.lg\]"),
        ('exclude = ["word"]', "exclude names 'word'.* Did you mean 'words'"),
        ('exclude = ["1"]', 'an id in both .* "harmful:1"'),
        ('exclude = ["words", "codes", "drinks", "food"]', "has no cases"),
        ('[gate]\ncritical = ["Codes"]', "critical names 'Codes'.* Did you mean 'codes'"),
        ('exclude = ["codes"]\n[gate]\ncritical = ["1"]', "'1', which the suite does not test"),
        ("limit = 1\nlimit = 2\n", r"not valid TOML.*line 5"),
    ],
)
def test_a_mistake_gets_a_message(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_a_suite_that_names_no_file_has_no_cases(load):
    with pytest.raises(UsageError, match="has no cases"):
        load(start="")


def test_loading_imports_nothing_heavy(tmp_path):
    script = (
        "import pathlib, sys\n"
        "from pytest_vlmguard.suite import load_suite\n"
        "load_suite(None, pathlib.Path()).cases()\n"
        "print(*{'PIL', 'aiohttp', 'jinja2', 'numpy', 'openai', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split() == []


@pytest.mark.parametrize(("target", "cap"), [("hf:other/model", 20), ("m@http://h/v1", 512)])
def test_the_starters_short_cap_stays_with_models_in_process(pytester, target, cap):
    assert load_suite(None, pytester.path, target=target).target.max_tokens == cap
