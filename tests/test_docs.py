import doctest
import re
import shlex
from pathlib import Path

import pytest

from tests.recording.staged import oddsmith
from worker.features import inventory
from worker.settings import Settings
from worker.settings.load import keys, load
from worker.settings.section import flatten

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run():
    result = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert result.attempted > result.failed == 0


def test_the_tutorial_runs_from_top_to_bottom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        if language == "sh":
            for line in block.splitlines():
                oddsmith(*shlex.split(line)[1:])
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, names, "tutorial", None, 0)
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs
    assert (tmp_path / "judged/report.html").exists()
    assert "B wins" in (tmp_path / "money/comparison.html").read_text()


def test_every_setting_is_listed_with_its_default(tmp_path):
    page, defaults = (ROOT / "docs/settings.md").read_text(), flatten(Settings().to_dict())
    for key in keys().keys() - {"tenants"}:
        default = defaults.get(key)
        shown = (
            f" | `{str(default).lower() if isinstance(default, bool) else default}` |"
            if default or default == 0
            else ""
        )
        assert key.startswith("input.") or f"`{key}`{shown}" in page
    (tmp_path / "example.toml").write_text(re.search("```toml\n(.*?)```", page, re.DOTALL)[1])
    assert load(tmp_path / "example.toml", environ={}).of("acme").labels.coverage == "all"


def test_every_feature_is_listed():
    page = (ROOT / "docs/features.md").read_text()
    for name in (
        feature.name for feature in inventory(["NAME"], keys=["NAME"], times=["NAME"], transfers=True)
    ):
        assert f"`{name}`" in page or f"`*_{name.partition('_')[2]}`" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
