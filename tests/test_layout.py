"""The code keeps to the layout that docs/architecture.md gives."""

import re
from pathlib import Path

import fed_ecg

PACKAGE = Path(fed_ecg.__file__).parent
PAGE = (PACKAGE.parent / "docs/architecture.md").read_text(encoding="utf-8")
FOLDERS = re.findall(r"^\| `(\w+)/` \|", PAGE, re.MULTILINE)


def test_the_page_lists_every_folder():
    assert set(FOLDERS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}


def test_a_folder_imports_only_from_those_above_it():
    for index, folder in enumerate(FOLDERS):
        for path in (PACKAGE / folder).rglob("*.py"):
            imported = re.findall(
                r"(?:from|import) fed_ecg\.(\w+)", path.read_text(encoding="utf-8")
            )
            assert set(FOLDERS[index + 1 :]).isdisjoint(imported), path
