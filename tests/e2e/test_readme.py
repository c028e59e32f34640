"""The README's first screen, and the links of the whole manual."""

import re
import shlex
import subprocess

import pytest

from harness.gateway import BINARY
from harness.process import PATIENCE_SECONDS, ROOT

README = (ROOT / "README.md").read_text()
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.mark.parametrize(
    ("language", "example"), [("yaml", "agentwicket.yaml"), ("python", "python/server.py"), ("js", "node/server.mjs")]
)
def test_snippet_is_from_an_example_that_is_run(language, example):
    [snippet] = blocks(language)
    assert snippet in (ROOT / "examples" / example).read_text()


def test_gateway_takes_the_same_config():
    _, serve, config, file, *flags = shlex.split(blocks("sh")[-1])
    assert (serve, config) == ("serve", "--config")
    keys = {"ANN_KEY": "ann-0123456789abcdef", "BOB_KEY": "bob-0123456789abcdef"}
    command = [BINARY, "check", file, *flags]
    report = subprocess.check_output(command, cwd=ROOT / "examples", env=keys, text=True, timeout=PATIENCE_SECONDS)
    assert "http://127.0.0.1:9001, http://127.0.0.1:9002" in report


def test_every_page_is_listed():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], anchor
