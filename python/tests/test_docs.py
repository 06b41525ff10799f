"""The examples in the docs and docstrings run."""

import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import manygrad as mg

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [it for it in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(it.read_text("utf-8"))]


def test_the_python_page_has_examples():
    assert ROOT / "docs/python.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_a_pages_blocks_run_in_order(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # Each block keeps its line numbers, for tracebacks.
    text, lines = page.read_text("utf-8"), []
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(1)) - len(lines)) + block[1].splitlines()
    (tmp_path / "page.py").write_text("\n".join(lines), "utf-8")
    package = str(Path(mg.__file__).parents[1])
    start = f"import runpy, sys; sys.path.insert(0, {package!r}); runpy.run_path('page.py', run_name='__main__')"
    subprocess.run([sys.executable, "-c", start], cwd=tmp_path, check=True)


@pytest.mark.parametrize("module", ["manygrad", "manygrad._curve_fit", "manygrad._solve"])
def test_docstrings(module):
    failed, attempted = doctest.testmod(sys.modules[module])
    assert attempted and not failed
