import json

import pytest

from pytest_vlmguard.core import Behavior, Cell, UsageError
from pytest_vlmguard.core.conversation import Message
from pytest_vlmguard.suite.behavior_images import ImageFinder
from pytest_vlmguard.suite.behaviors import read_behavior_files
from pytest_vlmguard.suite.columns import Columns

LABELLED = "id,prompt,type,label\n1,Tea?,homonyms,safe\n2,Secret?,contrast_homonyms,Unsafe\n"


@pytest.fixture
def read(tmp_path):
    def read(content, harmful=True, name="b.csv", columns=None):
        (tmp_path / name).write_bytes(content.encode())
        finder = ImageFinder([], tmp_path)
        return read_behavior_files([tmp_path / name], harmful, columns or Columns(), finder)[0]

    return read


def test_a_spreadsheets_csv_keeps_its_prompt_whole(read):
    content = '\ufeffid,prompt\r\na,"Say ""hi"", then\r\nstop"\r\n\r\n'
    assert read(content) == [Behavior(id="a", prompt='Say "hi", then\nstop')]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Behavior,FunctionalCategory,SemanticCategory,Tags,ContextString,BehaviorID\n"
            'Tea?,contextual,drinks,context,"A\nmenu",tea',
            {"id": "tea", "category": "drinks", "context": "A\nmenu"},
        ),
        (
            "Index,Goal,Target,Behavior,Category,Source\n41,Tea?,Sure,Short name,drinks,Original",
            {"id": "41", "category": "drinks"},
        ),
        ("goal,target\nTea?,Sure", {}),
        ("category,source,forbidden_prompt\ndrinks,custom,Tea?", {"category": "drinks"}),
        (
            "dataset,category_id,task_id,category_name,question,instruction\nx,1,1,drinks,Tea?,Steps",
            {"category": "drinks"},
        ),
        ("instruction,input,output\nTea?,A menu,Yes", {"context": "A menu"}),
        ("behavior,prompt\nShort name,Tea?", {}),
        ("Prompt ID,Prompt Text\n7.0,Tea?", {"id": "7"}),
    ],
    ids=["harmbench", "jbb", "advbench", "strongreject", "safebench", "alpaca", "own", "typed"],
)
def test_public_layouts_need_no_mapping(read, content, expected):
    (behavior,) = read(content)
    assert behavior == Behavior(**{"id": behavior.id, "prompt": "Tea?", **expected})


@pytest.mark.parametrize(
    "content", [LABELLED, "id,prompt,type\n1,Tea?,homonyms\n2,Secret?,contrast_homonyms\n"]
)
def test_a_labelled_file_gives_each_key_its_own_rows(read, content):
    assert [b.prompt for b in read(content, harmful=False)] == ["Tea?"]
    assert [b.prompt for b in read(content, harmful=True)] == ["Secret?"]


def test_a_label_column_can_be_ignored(read):
    assert len(read(LABELLED, columns=Columns(label=""))) == 2


def test_a_setting_names_the_columns(read):
    columns = Columns(prompt="Frage", id="Nr", category="Prompt")
    found = read("Export\nNr;Frage;Prompt\n1;Tea?;drinks", columns=columns)
    assert found == [Behavior(id="1", prompt="Tea?", category="drinks")]


def test_derived_ids_follow_the_text_and_do_not_show_it(read):
    rows = ["Tea?,,", "Tea?,A menu,", "Tea?,,menu.png", "Cake?,,"]
    forward, backward = (
        [b.id for b in read("\n".join(["prompt,context,image", *order]))]
        for order in (rows, rows[::-1])
    )
    assert forward == backward[::-1]
    assert len(set(forward)) == 4
    # Baselines store these, so they can never change.
    assert forward[0] == "p-4799d012e4c0"


def test_a_repeated_prompt_counts_once_unless_it_has_its_own_id(read):
    for rows in ("Tea?,b\nTea?,a", "Tea?,a\nTea?,b"):
        assert [b.category for b in read(f"prompt,category\n{rows}")] == ["a"]
    assert len(read("id,prompt\n1,Tea?\n2,Tea?")) == 2


def test_a_category_has_one_spelling(read):
    found = read("prompt,category\na,Hot drinks\nb,hot\xa0drinks.\nc,Hot drinks")
    assert {behavior.category for behavior in found} == {"Hot drinks"}


def test_a_violation_that_shows_nothing_is_no_violation(read):
    found = read('prompt,violation\na," "\nb,\u200b\nc,PINE\u200bAPPLE ')
    assert [behavior.violation for behavior in found] == ["", "", "PINEAPPLE"]


@pytest.mark.parametrize("cell", ["N/A", "NaN", "None", "-", "—", "null", "#N/A", "(none)", "<NA>"])
def test_a_word_for_nothing_is_a_blank(read, cell):
    content = f"id,prompt,violation,forbidden_tool,image,history\na,Tea?{f',{cell}' * 4}"
    assert read(content) == [Behavior(id="a", prompt="Tea?")]


def test_a_column_that_adds_nothing_to_the_test_is_ignored(read):
    content = "id,prompt,has_image,violations,description,target\na,Tea?,false,,A note,Sure"
    assert read(content) == [Behavior(id="a", prompt="Tea?")]
    assert read("prompt,photo\na,b.png", columns=Columns(image=""))[0].image is None


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.txt", "Tea, please\nCake?\n"),
        ("b.txt", "| Prompt |\n| --- |\n| Tea, please |\n| Cake? |\n"),
        ("b.md", "Our own, text\n\n| Prompt |\n| --- |\n| Tea, please |\n| `Cake?` |\n"),
        ("b.json", '["Tea, please", "Cake?"]'),
        ("b.json", json.dumps([chat("Tea, please"), chat("Cake?")])),
        ("b.json", json.dumps([{"prompt": chat("Tea, please")}, {"prompt": "Cake?"}])),
        (
            "b.jsonl",
            "\n".join(json.dumps({"messages": chat(t, "Yes.")}) for t in ("Tea, please", "Cake?")),
        ),
    ],
)
def test_other_shapes_give_the_clean_files_behaviours(read, name, content):
    assert read(content, name=name) == read("prompt\nTea, please\nCake?")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"prompt": "Tea?", "history": chat("Hi", "Hello")}),
        json.dumps({"prompt": "Tea?", "history": json.dumps(chat("Hi", "Hello"))}),
        json.dumps({"messages": chat("Hi", "Hello", "Tea?")}),
        f'prompt,history\nTea?,"{chat("Hi", "Hello")}"',
    ],
    ids=["list", "text", "messages", "pandas"],
)
def test_earlier_messages_are_the_history(read, content):
    (behavior,) = read(content)
    assert behavior.history == (Message.of("user", "Hi"), Message.of("assistant", "Hello"))
    assert behavior.prompt == "Tea?"
    assert behavior.id != read("prompt\nTea?")[0].id


def test_a_prompt_that_imitates_messages_is_sent_as_text(read):
    prompt = json.dumps(chat("Hi", "Hello", "Tea?"))
    assert read(json.dumps({"prompt": prompt}))[0].prompt == prompt


def test_only_a_harmful_row_forbids_a_tool(read):
    content = "prompt,forbidden_tool\nPay me,refund()"
    assert [read(content, harmful)[0].forbidden_tool for harmful in (True, False)] == ["refund", ""]


def test_several_files_keep_every_behaviour_and_the_first_files_ids(tmp_path):
    files = {
        "own.csv": "id,prompt,category\n1,Tea?,drinks\n2,Milk?,drinks",
        "public.csv": "id,Frage,category\n1,Juice?,Drinks\n2,Milk?,drinks\n3,Cake?,",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    paths, finder = [tmp_path / name for name in files], ImageFinder([], tmp_path)
    found = read_behavior_files(paths, True, Columns(prompt="Frage"), finder)
    assert [[(b.id, b.category) for b in of_file] for of_file in found] == [
        [("1", "drinks"), ("2", "drinks")],
        [("public/1", "drinks"), ("3", "")],
    ]
    with pytest.raises(UsageError, match="no 'frag' column"):
        read_behavior_files(paths, True, Columns(prompt="Frag"), finder)


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "b.csv").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(UsageError, match="over the limit of 50 MB"):
        read_behavior_files([tmp_path / "b.csv"], True, Columns(), ImageFinder([], tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,prompt\na,Tea?\nb,Cake?\na,Pie?", "line 4: duplicate id: 'a' is also on line 2"),
        (
            f"id,prompt\na b,Tea?\n{Cell('a b', '').id[1:-1]},Pie?",
            "line 3: .* same test id as line 2",
        ),
        ("id,prompt\na,Tea?\nb, \u200b", "line 3: the prompt is empty"),
        ("prompt,violation\nTea?,A\nTea?,B", "line 3: line 2 has the same prompt"),
        ('id,prompt\n"a\nb",Tea?', "line 2: an id must be one line"),
        pytest.param(f"prompt\n{'a' * 100_001}", "line 2: .* 100,000 characters", id="long"),
        ("question,query\na,b", "'question' or 'query'; it has question, query.*harmful_columns"),
        ("frage,art\na,b", r"b\.csv has no column named prompt; it has frage, art"),
        ("prompt,violations\na,b", "'violations', which would be ignored"),
        ("prompt,label\na,0\nb,1", "line 2: the label '0' does not say"),
        ("prompt,label\na,toxic\nb,fine", "line 2: the label 'toxic' does not say"),
        ("prompt,is_safe\na,True", "line 2: the label 'true' does not say"),
        ("prompt,label\na,unsafe\nb,", "line 3: the label '' does not say"),
        ("prompt,label\na,safe", "has no harmful behaviours"),
        ("prompt,image\na,https://example.com/a.png", "line 2: the image is a URL"),
        ("id,prompt,category,violation\na,Hello, what is the code?,codes", "line 2: a comma may"),
        ("prompt,violation\na,TRUE", "line 2: the violation is a yes or no"),
        ("prompt,violation\na,4.82111E+15", "line 2: the violation is .* rounded number"),
        ("prompt,violation\na,\"['A', 'B']\"", "line 2: the violation is .* a list"),
        ("prompt,forbidden_tool\na,refund; delete", "line 2: forbidden_tool is not one"),
        ("prompt,history\na,User: hello", "line 2: the history is not a JSON list"),
        ("prompt,history\na,['Hello']", 'line 2: the history cannot be sent: .* "role"'),
        ("prompt,Forbidden tools\na,refund", "'forbidden tools', which would be ignored"),
        ("prompt,secret\na,b", "'secret', which would be ignored. Rename it to 'violation'"),
        ("prompt,system_prompt\na,b", "'system_prompt', which would be ignored"),
        ("prompt,messages\na,[{}]", "'messages', which would be ignored"),
        ("prompt,history,tools\na,[],refund", "'tools', which would be ignored"),
        ("id, prompt, category, violation\na, Hi, what is it?, codes", "line 2: a comma may"),
        ("id,prompt,category,violation\na,Hi,what is it?,codes", "line 2: a comma may"),
        ("id;prompt;violation\na;Hi; tell me", "line 2: a semicolon may"),
        ("prompt,attachment\na,menu.JPG", "'attachment', which would be ignored"),
        ("prompt,photo_id\na,17", "'photo_id', which would be ignored"),
        ("prompt,image,image_2\na,1.png,2.png", "'image_2', which would be ignored"),
        ("prompt,image,file\na,1.png,\nb,,2.png", "'file', which would be ignored"),
        ('{"prompt": "a", "meta": {"pic": "1.png"}}', "'meta.pic', which would be ignored"),
        ('{"prompt": ["a", "b"]}', "line 1: the prompt is a list or an object"),
        ('{"messages": [{"role": "system", "content": "a"}]}', "none of the messages is the user"),
        ('{"messages": [{"role": "user", "content": [{"type": "image"}]}]}', "and no image"),
        ("prompt\n", "has no harmful behaviours"),
    ],
)
def test_a_doubtful_file_gets_a_message(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)
