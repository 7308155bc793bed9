"""Runs the `sh` blocks of each page in order, and follows every link."""

import re
import shutil

import pytest

from support import ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_work(page):
    for folder in ["examples", "benches", "rules", "tests"]:
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("target", "bazel-*"))
    run("bash", "-e", "-o", "pipefail", "-c", commands(page))


def links_in(page):
    prose = re.sub(r"(`+).*?\1", "code", page.read_text(), flags=re.DOTALL)
    return re.findall(r"\]\((?!https?:)([^)#]+)", prose)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {page: links_in(page) for page in PAGES}
    assert [(p.name, to) for p in PAGES for to in links[p] if not (p.parent / to).exists()] == []
    assert {ROOT / to for to in links[PAGES[0]]} >= set(PAGES[1:])
