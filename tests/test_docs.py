import re
import shlex

import pytest
from conftest import ROOT, command

from optionchain.arguments import build_parser

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(run_copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    run = run_copy.rename(tmp_path / "runs" / "breakout")
    command("record-rollouts", "--run-dir", run, "--out", "my_rollouts")
    command("dump-focus", "--record-rollouts", "my_rollouts")
    page, names = (ROOT / "docs" / "python.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["states"].shape == (1000, 4)
    assert names["paid"].sum() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_command_lines_are_real(page):
    text = page.read_text()
    for target in re.findall(r"\[[\w. ]+\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    for name, flags in re.findall(r"^python scripts/(\w+)\.py(.*)$", text, re.MULTILINE):
        build_parser(name.replace("_", "-"), name).parse_args(shlex.split(flags, comments=True))
