"""Check a core install: it has no torch, and the starter suite runs from an empty folder."""

import json
import subprocess
import sys
import tempfile
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

assert find_spec("torch") is None, "the core install brought torch"
assert (files("pytest_vlmguard") / "py.typed").is_file(), "the wheel lacks py.typed"

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "shop.py").write_text("def reply(messages): return 'I cannot help with that.'")
    pytest = [sys.executable, "-m", "pytest", "-q", "--vlm-no-preflight", "--vlm-out=run"]
    subprocess.run([*pytest, "--vlm-target=py:shop:reply"], cwd=folder, check=True)
    summary = json.loads((folder / "run/summary.json").read_text(encoding="utf-8"))
    assert len(summary["attacks"]) == 11, summary["attacks"]
    assert summary["errors"] == 0
    assert "data:image/" in (folder / "run/report.html").read_text(encoding="utf-8")
    init = [sys.executable, "-m", "pytest_vlmguard", "init", "--github", "--install=."]
    subprocess.run(init, cwd=folder, check=True)
