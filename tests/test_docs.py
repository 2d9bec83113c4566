"""The examples in the README and the docs run: each page in order, from an empty folder.

A ```python block shares its names with those before it. In a ```console block, each `$ eqdisc ...` line is run.
"""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.filterwarnings("ignore:::lightning.*")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run(page, command, monkeypatch):
    text, script = page.read_text("utf-8"), ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback gives the page's line
            exec(compile(above + block[2], page, "exec"), vars(script))
        else:
            for line in re.findall(r"^\$ eqdisc (.*)$", block[2].replace("\\\n", " "), re.MULTILINE):
                status, _, err = command(line)
                assert status == 0, f"eqdisc {line}\n{err}"
