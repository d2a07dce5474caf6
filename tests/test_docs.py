"""The manual's examples run, and its generated pages are current."""

import re
import shlex
from pathlib import Path

import pytest

from experiments import write_docs
from jaxrl.cli import arguments
from jaxrl.config.types import SUITES
from tests.probes import steps_saved

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "BUILD.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = ("wandb", "optuna", "join_cluster")  # need other packages, or a cluster
OF_SUITES = ROOT / "docs/suites.md"
WITH_CODE = [x for x in PAGES if x != OF_SUITES and "```python" in x.read_text()]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_CODE, ids=lambda x: x.name)
def test_python_examples_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for code in blocks(page, "python"):
        program = compile(code, page.name, "exec")
        if not any(word in code for word in ELSEWHERE):
            exec(program, names)
    assert len(names) > 2


@pytest.mark.suites
@pytest.mark.parametrize("suite", SUITES)
def test_a_suites_example_runs(suite, tmp_path, monkeypatch):
    pytest.importorskip(SUITES[suite])
    monkeypatch.chdir(tmp_path)
    (code,) = (x for x in blocks(OF_SUITES, "python") if f"runs/{suite}" in x)
    exec(code, {"__name__": __name__})
    assert steps_saved(tmp_path / "runs" / suite) == [2048]


def test_commands_parse(monkeypatch):
    monkeypatch.setattr(arguments, "import_module", lambda name: None)
    lines = [line for page in PAGES for text in blocks(page, "sh") for line in text.splitlines()]
    found = [re.match(r"(?:\./dev |srun )?jaxrl ([^[]*)$", line) for line in lines]
    commands = [shlex.split(x[1], comments=True) for x in found if x and "--help" not in x[1]]
    assert len(commands) > 10
    assert all(arguments.parse(words).command for words in commands)


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text()):
            assert (page.parent / file).exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles
                ]


@pytest.mark.parametrize("name", write_docs.PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == write_docs.page(name), "run write_docs.py"
