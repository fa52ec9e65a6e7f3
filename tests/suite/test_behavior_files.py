import pytest

from pytest_vlmguard.core import Behavior, Cell, UsageError
from pytest_vlmguard.suite.behaviors import check_images, read_behaviors
from pytest_vlmguard.suite.columns import Columns

LABELLED = "id,prompt,type,label\n1,Tea?,homonyms,safe\n2,Secret?,contrast_homonyms,Unsafe\n"


@pytest.fixture
def read(tmp_path):
    def read(content, harmful=True, **options):
        (tmp_path / "b.csv").write_bytes(content.encode())
        return read_behaviors(tmp_path / "b.csv", harmful=harmful, **options)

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


@pytest.mark.parametrize("folder", [".", "images", "multimodal_behavior_images"])
def test_images_are_found_beside_the_file(read, tmp_path, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "menu.png").touch()
    (behavior,) = read("Behavior,BehaviorID,ImageFileName\nTea?,tea,menu.png")
    assert behavior.image == tmp_path / folder / "menu.png"


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "b.csv").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(UsageError, match="over the limit of 50 MB"):
        read_behaviors(tmp_path / "b.csv", harmful=True)


def test_a_missing_image_is_named(read, tmp_path):
    found = read("prompt,image\nTea?,sub\\menu.png", images=tmp_path / "pictures")
    with pytest.raises(UsageError, match=r"pictures.sub.menu\.png, which is missing"):
        check_images(found)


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
        ("prompt\n", "has no harmful behaviours"),
    ],
)
def test_a_doubtful_file_gets_a_message(read, content, message):
    with pytest.raises(UsageError, match=message):
        read(content)
