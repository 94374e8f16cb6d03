"""Runs each page's samples in order, in a folder that looks like a checkout.

A block that starts with `# name.py` or `// name.cpp` is saved. Any other but `text` is run,
and the lines of a `text` block right after it, or one line of prose on, must be in what it printed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
# These take minutes, so make only checks that it knows them. `.ci/run` runs the first two.
SLOW = re.compile(r"^make (test|tutorial$|bench)", re.MULTILINE)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def samples(page):
    return [token for token in parsed(page) if token.type == "fence"]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(each.info != "text" for each in samples(page))],
    ids=lambda page: page.name,
)
def test_every_sample_runs(page, tmp_path):
    if ".cpp" in page.read_text(encoding="utf-8") and not shutil.which("c++"):
        pytest.skip(f"{page.name} needs a C++ compiler")
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines")
    (tmp_path / "Makefile").symlink_to(ROOT / "Makefile")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    # The environment is in use, so make must not set it up again.
    make = 'make() { command make -o .venv/installed -o .venv/dev "$@"; }\n'
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for name in ("PIPELINE", "SCHEDULE", "SIZE", "FORMAT", "MAKEFLAGS"):
        environment.pop(name, None)

    printed, last_line = "", 0
    for sample in samples(page):
        if sample.info == "text":
            for line in sample.content.splitlines() if sample.map[0] <= last_line else ():
                assert line.split() in [each.split() for each in printed.splitlines()], printed
        elif named := re.match(r"(?:#|//) (\w+\.(?:py|cpp))\n", sample.content):
            (tmp_path / named[1]).write_text(sample.content, encoding="utf-8")
        else:
            command = {
                "python": [sys.executable, "-c", sample.content],
                "sh": ["sh", "-ec", make + SLOW.sub(r"make -n \1", sample.content)],
            }[sample.info]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{sample.content}\n{done.stdout}{done.stderr}"
            printed, last_line = done.stdout, sample.map[1] + 3


def anchors(page):
    tokens = parsed(page)
    headings = [tokens[at + 1].content for at, each in enumerate(tokens) if each.tag[:1] == "h"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, child.attrs.get("href") or child.attrs["src"])
        for page in PAGES
        for token in parsed(page)
        for child in token.children or ()
        if child.type in ("link_open", "image")
    ]
    assert {f"docs/{page.name}" for page in PAGES[2:]} <= {link for _, link in links}
    for page, link in links:
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.is_file() and (not anchor or anchor in anchors(target)), (page, link)


def test_every_figure_and_option_is_documented():
    from dataclasses import fields

    from harness.analysis.figures import Figures, FuncFigures
    from harness.cli.main import build_parser

    figures = (ROOT / "docs/figures.md").read_text(encoding="utf-8")
    names = {each.name for kind in (Figures, FuncFigures) for each in fields(kind)}
    assert {name for name in names if f"`{name}`" not in figures} == set()

    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    options = [action.option_strings for command in commands for action in command._actions]
    assert [each for each in options if each and not any(name in manual for name in each)] == []
