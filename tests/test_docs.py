"""Runs each page's samples in order, in a folder that looks like a checkout.

A block that starts with `# name.py`, `# name.txt` or `// name.cpp` is saved. One that starts with
`# name.py, continued` is added to that file. A `shell` block is only shown, because it installs,
and so is a `py` block, which is what a search found.
Of a `yaml` workflow, the steps that call halide-viz are run. Any other block but `text` is run.

The lines of a `text` block right after it, or one line of prose on, must be in what it printed.
`...` stands for lines that are left out. Times, and the verdict that rests on them, may differ.
All that `tune` prints rests on them, so it only has to succeed, on a short budget.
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
# These take minutes or never end, so make and halide-viz only check that they know them.
SLOW_TARGET = re.compile(r"^make (test|tutorial$|bench|watch)", re.MULTILINE)
SLOW_COMMAND = re.compile(r"^halide-viz (tutorial$|watch)", re.MULTILINE)
SEARCH = re.compile(r"^(halide-viz tune [^#\n]*).*", re.MULTILINE)
TIME = re.compile(r"\*?[\d.]+ (?:ns|µs|ms|s)\b")


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def samples(page):
    return [token for token in parsed(page) if token.type == "fence"]


def script_of(sample):
    if sample.info == "yaml":
        return "\n".join(re.findall(r"run: (halide-viz .*)", sample.content))
    script = SLOW_TARGET.sub(r"make -n \1", sample.content)
    return SLOW_COMMAND.sub(r"halide-viz \1 --help", SEARCH.sub(r"\1 --budget 2", script))


def assert_shown(shown, printed):
    # The width of the times decides which of a table's last columns move to the next table.
    most = 8 if TIME.search(shown) else None

    def words(line):
        return TIME.sub("TIME", line).split()[:most]

    for line in shown.splitlines():
        if line.strip() != "..." and not (TIME.search(line) and "fastest" in line):
            assert words(line) in map(words, printed.splitlines()), f"{line}\n\n{printed}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(each.info != "text" for each in samples(page))],
    ids=lambda page: page.name,
)
def test_every_sample_runs(page, tmp_path):
    if ".cpp" in page.read_text(encoding="utf-8") and not shutil.which("c++"):
        pytest.skip(f"{page.name} needs a C++ compiler")
    # With the gallery's baselines, a sample's bare `check` would take the whole gallery too.
    no_baselines = shutil.ignore_patterns("baselines")
    shutil.copytree(ROOT / "pipelines", tmp_path / "pipelines", ignore=no_baselines)
    (tmp_path / "Makefile").symlink_to(ROOT / "Makefile")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    # The environment is in use, so make must not set it up again.
    make = 'make() { command make -o .venv/installed -o .venv/dev "$@"; }\n'
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
        "COLUMNS": "120",
        "BUDGET": "2",
    }
    for name in ("PIPELINE", "SCHEDULE", "SIZE", "FORMAT", "MAKEFLAGS"):
        environment.pop(name, None)

    printed, last_line = "", 0
    for sample in samples(page):
        if sample.info == "text":
            if sample.map[0] <= last_line:
                assert_shown(sample.content, printed)
        elif named := re.match(r"(?:#|//) (\w+\.(?:py|cpp|txt))(, continued)?\n", sample.content):
            with (tmp_path / named[1]).open("a" if named[2] else "w", encoding="utf-8") as file:
                file.write(sample.content)
        elif sample.info not in ("shell", "py"):
            shell = ["sh", "-ec", make + script_of(sample)]
            python = [sys.executable, "-c", sample.content]
            command = {"python": python, "sh": shell, "yaml": shell}[sample.info]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{sample.content}\n{done.stdout}{done.stderr}"
            printed = done.stdout
            last_line = 0 if SEARCH.search(sample.content) else sample.map[1] + 3


def anchors(page):
    tokens = parsed(page)
    headings = [tokens[at + 1].content for at, each in enumerate(tokens) if each.tag[:1] == "h"]
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, child.attrs.get("href") or child.attrs["src"])
        for page in [*PAGES, ROOT / "CONTRIBUTING.md"]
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
