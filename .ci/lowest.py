"""Print pip constraints that pin each dependency to the lowest version declared for it."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirements in [project["dependencies"], *project["optional-dependencies"].values()]:
    for requirement in requirements:
        if floor := re.fullmatch(r"([\w-]+)(?:\[.*])?>=(.+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
