"""The examples in the README and the manual run."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from fieldfit.cli import run

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(python|sh|toml)\n(.*?)```", page.read_text("utf-8"), re.S)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        if language == "toml" and (name := re.match(r"# (\S+\.toml)\n", code)):
            Path(name[1]).write_text(code, "utf-8")
        for line in code.splitlines():
            if line.startswith("fieldfit "):
                assert run(shlex.split(line, comments=True)[1:]) == 0
    plt.close("all")
