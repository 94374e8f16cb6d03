"""A user's names stay text wherever they go."""

import csv
from xml.etree import ElementTree

from markdown_it import MarkdownIt

HOSTILE = """
    def make():
        f = hl.Func('"<b>[red]&amp;|\\\\\\\\\\x1b[2J')
        f[x] = x + STEP
        return f

    def plain(): pass

    make.__name__, plain.__name__ = "../../<i>", "=cmd|*a* <script>"
    mine = harness.pipeline(size=(4,))(make)
    mine.schedule(plain)
"""


def test_paths_terminal_dot_csv_markdown_and_xml(viz, pipeline_file, tmp_path):
    path = pipeline_file(HOSTILE.replace("STEP", "1"), "deep/down/mine.py")
    out = path.parent / "out"
    printed = viz("compare", path, "--no-time", "--format", "png", "--out", out).out
    printed += viz("stats", path).out
    assert "\x1b" not in printed and "[red]" in printed
    assert 'label="\\"<b>[red]&amp;amp;|' in viz("stats", path, "--dot").out
    viz("run", path, "--format", "png", "--out", out)
    viz("accept", path, "--baselines", out / "baselines")
    assert all(
        each == path or each.is_relative_to(out) for each in tmp_path.rglob("*") if each.is_file()
    )

    (table,) = out.rglob("table.csv")
    assert list(csv.reader(table.read_text().splitlines()))[1][0] == "'=cmd|*a* <script>"
    pipeline_file(HOSTILE.replace("STEP", "2"), "deep/down/mine.py")
    viz(
        "check",
        path,
        "--baselines",
        out / "baselines",
        "--junit",
        "r.xml",
        "--markdown",
        "r.md",
        status=1,
    )
    assert (
        ElementTree.parse(tmp_path / "r.xml").find(".//testcase").get("name") == "=cmd|*a* <script>"
    )
    for document in (table.with_suffix(".md"), tmp_path / "r.md"):
        page = MarkdownIt("commonmark").enable("table").render(document.read_text())
        assert "=cmd|*a* &lt;script&gt;" in page and "<b>" not in page and "<i>" not in page
