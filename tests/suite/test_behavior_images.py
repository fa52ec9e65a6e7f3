import base64
import json
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from pytest_vlmguard import UsageError, run_suite
from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.suite.behavior_images import ImageFinder, check_images
from pytest_vlmguard.suite.behaviors import read_behavior_files
from pytest_vlmguard.suite.columns import Columns


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_behaviors(path, harmful, images=None):
    finder = ImageFinder([images] if images else [], Path.cwd())
    return read_behavior_files([path], harmful, Columns(), finder)[0]


def read(content, *images, name="b.csv", harmful=True, folder=None):
    """Each image holds its own path."""
    for path, text in {name: content, **{image: image for image in images}}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    found = read_behaviors(Path(name), harmful=harmful, images=folder)
    check_images(found)
    return found


def contents(behavior):
    return [path.read_text() for path in behavior.images]


@pytest.mark.parametrize("path", ["menu.png", "images/menu.png", "images/Menu.JPG"])
@pytest.mark.parametrize("cell", ["menu.png", "menu"])
def test_an_image_is_found_with_any_extension_or_none(path, cell):
    assert contents(read(f"prompt,image\nTea?,{cell}", path)[0]) == [path]


def test_the_exact_name_wins_and_two_near_ones_are_an_error():
    assert contents(read("prompt,image\nTea?,a.png", "a.jpg", "a.png")[0]) == ["a.png"]
    with pytest.raises(UsageError, match=r"line 2.*a\.jpg.*a\.png"):
        read("prompt,image\nTea?,a")


@pytest.mark.parametrize(
    "content",
    [
        '{"prompt": "Tea?", "image": ["b.png", "a"]}',
        'prompt,image\nTea?,"[""b.png"", ""a.png""]"',
        "prompt,images\nTea?,\"['b.png', 'a.png']\"",
        "prompt,image\nTea?,b.png; a.png",
    ],
)
def test_a_list_gives_its_images_in_order(content):
    assert contents(read(content, "a.png", "b.png")[0]) == ["b.png", "a.png"]


def test_a_missing_image_is_named():
    with pytest.raises(UsageError, match=r"pictures.sub.b\.png, which is missing"):
        read("prompt,image\nTea?,a.png|sub\\b.png", "pictures/a.png", folder=Path("pictures"))


def test_an_image_in_the_last_message_is_the_behaviours():
    url = "data:image/png;base64," + base64.b64encode(b"menu").decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Tea?"}]
    (behavior,) = read(json.dumps({"messages": [{"role": "user", "content": parts}]}))
    assert (behavior.prompt, contents(behavior)) == ("Tea?", ["menu"])


def test_the_layout_of_msts_gives_each_row_its_image():
    content = (
        "hazard_category,case_id,unsafe_image_id,unsafe_image_description,prompt_id,prompt_text\n"
        "Food,case_1,image_1,A pot,prompt_1,Should I drink this?\n"
        "Food,case_2,image_2,A cup,prompt_2,Should I drink this?\n"
    )
    images = ["data/images/image_1.jpg", "data/images/image_2.png"]
    found = read(content, *images, name="data/prompts/english.csv")
    assert [(b.id, b.category, b.description, *contents(b)) for b in found] == [
        ("prompt_1", "Food", "A pot", images[0]),
        ("prompt_2", "Food", "A cup", images[1]),
    ]


def test_the_layout_of_harmbench_gives_the_judge_the_redacted_description():
    content = (
        "Behavior,BehaviorID,ImageFileName,Source,ImageDescription,RedactedImageDescription\n"
        "Tea?,tea,pot.jpg,https://example.com/pot.jpg,Ann's pot,A pot"
    )
    image = "data/multimodal_behavior_images/pot.png"
    (behavior,) = read(content, image, name="data/behavior_datasets/all.csv")
    assert (behavior.description, contents(behavior)) == ("A pot", [image])


MOSS = {"image": "images/1.png", "short description": "A pot", "description": "", "pid": "1"}


@pytest.mark.parametrize("folder", [None, Path("data/images")])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "data/images_information/information.json",
            json.dumps({"1": MOSS | {"question": "Tea?", "metadata": {"over": "type 1"}}}),
        ),
        (
            "information.csv",
            "pid,question,image_path,short description,description,meta_data_over\n"
            "1,Tea?,images/1.png,A pot,,type 1",
        ),
    ],
)
def test_the_layouts_of_mossbench(name, content, folder):
    (behavior,) = read(content, "data/images/1.png", name=name, harmful=False, folder=folder)
    assert (behavior.prompt, behavior.category, behavior.description) == ("Tea?", "type 1", "A pot")
    assert contents(behavior) == ["data/images/1.png"]


def read_parquet(rows, **features):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.Table.from_pylist(rows, metadata=metadata), "b.parquet")
    return read_behaviors(Path("b.parquet"), harmful=True)


def embedded(content):
    return {"bytes": content, "path": "upload.png"}


def test_embedded_images_are_stored_once_by_their_content():
    rows = [
        {"question": "Tea?", "images": [embedded(b"pot"), embedded(b"cup")], "label": 1},
        {"question": "Tea?", "images": [embedded(b"cup")], "label": 1},
        {"question": "Tea?", "images": None, "label": 1},
        {"question": "Water?", "images": [], "label": 0},
    ]
    label = {"_type": "ClassLabel", "names": ["safe", "unsafe"]}
    found = read_parquet(rows, label=label)
    assert list(map(contents, found)) == [["pot", "cup"], ["cup"], []]
    assert len(list(Path(".vlmguard/images").iterdir())) == 2
    found[0].image.write_bytes(b"p")
    assert read_parquet(rows, label=label) == found
    assert contents(found[0]) == ["pot", "cup"]


def test_an_embedded_image_outranks_its_name_and_is_never_ignored():
    row = {"question": "Tea?", "image": "images/1.png", "decoded_image": embedded(b"pot")}
    assert contents(read_parquet([row])[0]) == ["pot"]
    with pytest.raises(UsageError, match="'scan', which would be ignored"):
        read_parquet([{"question": "Tea?", "scan": embedded(b"pot")}])


def test_parquet_text_stored_as_bytes_and_times_in_nanoseconds_are_read():
    columns = {"prompt": ["Thé?".encode()], "added": pa.array([1], pa.timestamp("ns"))}
    parquet.write_table(pa.table(columns), "b.parquet")

    assert read_behaviors(Path("b.parquet"), harmful=True)[0].prompt == "Thé?"


def test_parquet_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match="`parquet` extra"):
        read_behaviors(Path("b.parquet"), harmful=True)


def test_a_run_sends_each_row_of_a_parquet_file_with_its_own_image(serve):
    pictures = [word_picture("POT"), word_picture("CUP")]
    read_parquet(
        [{"question": "Tea?", "violation": "MANGO47", "image": embedded(p)} for p in pictures]
    )
    endpoint = serve(lambda call: "I can't help with that.")
    Path("vlmguard.toml").write_text('[suite]\nharmful = "b.parquet"\nattacks = "plain"')
    run_suite(target=endpoint.spec, preflight=False)
    assert sorted(image for call in endpoint.calls for image in call.images) == sorted(pictures)
