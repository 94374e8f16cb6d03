"""The tutorial as a reader meets it, in Chromium, and as a teacher builds and rebuilds it."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import imageio.v3 as imageio
import pytest
from browser import PHONE
from markdown_it import MarkdownIt
from playwright.sync_api import expect

import harness
from harness import wording
from harness.analysis.figures import Figures, FuncFigures
from harness.spec.origin import gallery_names
from harness.tutorial.lessons import course, filled, glossary
from harness.tutorial.prose import as_html, highlighted, tamed

HOSTILE = "</script><img src=x onerror=alert(1)> *a*|[b](c)"
SMALL = """
    import weights

    @harness.pipeline(size=(3, 2))
    def pair():
        '''Sums of neighbours.'''
        terms, sums = hl.Func("terms"), hl.Func("sums")
        terms[x, y] = x * weights.SCALE + y
        sums[x, y] = terms[x, y] + terms[x + 1, y]
        return sums

    @pair.schedule
    def inlined(terms):
        '''Kept nowhere.'''

    @pair.schedule
    def root(terms):
        '''Kept whole.'''
        terms.compute_root()
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A lesson of the course, moved after it was built."""
    folder = tmp_path_factory.mktemp("site")
    harness.build_tutorial("transpose", out=folder / "built")
    return Path(shutil.move(folder / "built", folder / "some base #1"))


def assert_links_work(page, folder):
    for path in folder.glob("*.html"):
        page.goto(path.as_uri())
        for element in page.locator("[href], [src], [srcset]").all():
            written = next(filter(None, map(element.get_attribute, ("href", "src", "srcset"))))
            link = urlparse(written)
            if link.scheme != "data":
                assert not link.scheme and not link.path.startswith("/")
                assert (folder / unquote(link.path)).is_file()
            if link.fragment:
                assert f'id="{link.fragment}"' in (folder / link.path).read_text()
    for path in folder.glob("*.md"):
        links = re.findall(r'<(?:a href|img src)="([^"]*)"', MarkdownIt().render(path.read_text()))
        assert links and all((folder / unquote(link)).is_file() for link in links)


def totals(section):
    names, values = (section.locator(f".totals {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def overflowing(page, selector):
    return page.locator(selector).evaluate_all(
        "all => all.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText)"
    )


def words_of(text):
    return re.sub(r"`[^`]*`|\{[^}]*\}|^:::.*", "", text, flags=re.MULTILINE)


def ages(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in files}


def test_a_reader_finds_the_traced_figures_and_can_play(site, page):
    figures = harness.run("transpose", "naive").figures
    page.goto((site / "index.html").as_uri())
    page.get_by_role("link", name="Staging a transpose").click()
    assert page.locator("main").inner_text().count("def transpose(") == 1

    naive = page.locator("#schedule-naive")
    assert f"All {figures.funcs['src'].cache_misses} of" in naive.locator(".prose").inner_text()
    assert totals(naive)["cache misses"] == str(figures.cache_misses)
    assert totals(naive)["stores"] == str(figures.stores)
    assert naive.locator(".code .k").first.inner_text() == "produce"
    rows = page.locator("#comparison tbody tr")
    assert str(figures.cache_misses) in rows.nth(0).locator("td").all_inner_texts()
    fewest = totals(page.locator("#schedule-tiled"))["cache misses"]
    assert fewest in rows.nth(1).locator("strong").all_inner_texts()

    for section, runs in ((naive, 1), (page.locator("#comparison"), 3)):
        section.locator("iframe").scroll_into_view_if_needed()
        player = section.frame_locator("iframe")
        player.get_by_role("button", name="Play").click()
        player.get_by_role("button", name="Pause").wait_for()
        assert player.locator(".stage canvas").count() == runs


def test_every_link_is_relative_and_leads_somewhere(site, page):
    assert_links_work(page, site)


def test_the_pages_fit_a_phone_and_follow_its_theme(site, page):
    page.set_viewport_size(PHONE)
    backgrounds = set()
    for name, scheme in (("index", "light"), ("staging", "dark")):
        page.emulate_media(color_scheme=scheme)
        page.goto((site / f"{name}.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.parametrize("width", [375, 800, 1280])
def test_labels_side_by_side_are_legible(site, page, width):
    page.add_init_script("""
        const pen = CanvasRenderingContext2D.prototype, fillText = pen.fillText;
        pen.fillText = function (text, ...place) {
            if (text === "flipped") window.nameSize = parseFloat(this.font.match(/[\\d.]+px/));
            fillText.call(this, text, ...place);
        };
    """)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((site / "staging.html").as_uri())
    frame = page.locator("#comparison iframe")
    frame.scroll_into_view_if_needed()
    frame.content_frame.locator(".stage canvas").first.wait_for()
    player = frame.element_handle().content_frame()
    assert player.wait_for_function("() => window.nameSize").json_value() >= 10


def test_each_schedule_has_a_gif_in_the_markdown_and_a_filmstrip(site):
    markdown = (site / "staging.md").read_text()
    assert not re.search(r"[{}]|:::", markdown)
    for schedule in ("naive", "tiled", "staged"):
        assert f"](runs/transpose/{schedule}.gif)" in markdown
    strips = [imageio.imread(site / f"runs/transpose/{s}.strip.png") for s in ("naive", "tiled")]
    assert strips[0].shape == (1080, 1920, 3)
    assert (strips[0][200:900] != strips[1][200:900]).any()


def test_a_teachers_words_and_names_stay_text_and_a_failure_spares_the_rest(
    cli, pipeline_file, page, tmp_path
):
    pipeline_file(f'''
        __doc__ = "Welcome to **my** class."

        @harness.pipeline(size=(3,))
        def index():
            """Not a template: {{{{ 7 * 7 }}}} {{stores}}. <script>alert(1)</script>

            ## Takeaway

            Mind the `<gap>`.
            """
            f = hl.Func({HOSTILE!r})
            f[x] = x
            return f

        def plain():
            """A *plain* loop."""
        plain.__name__ = "../" + {HOSTILE!r}
        index.schedule(plain)

        @index.schedule
        def broken(f):
            f.vectorize(y, 4)
    ''')
    result = cli("tutorial", "mine.py", "--out", "site", status=3)
    assert "index / broken" in result.err
    assert {path.name for path in tmp_path.iterdir()} == {"mine.py", "site"}

    folder = tmp_path / "site"
    assert_links_work(page, folder)
    page.goto((folder / "index-2.html").as_uri())
    assert page.locator("script, img").count() == 0
    assert page.locator(".lead strong").inner_text() == "my"
    words = page.locator("#algorithm .prose").inner_text()
    assert words == "Not a template: {{ 7 * 7 }} {stores}. <script>alert(1)</script>"
    assert page.locator("#takeaway code").inner_text() == "<gap>"
    plain, broken = page.locator(".schedule").all()
    assert plain.locator("h2").inner_text() == f"../{HOSTILE}"
    assert plain.locator("tbody th").inner_text() == HOSTILE
    assert totals(plain)["stores"] == "3"
    assert "mine.py" in broken.locator(".failure").inner_text()

    as_a_wiki_shows_it = MarkdownIt().render((folder / "index-2.md").read_text())
    assert "<script" not in as_a_wiki_shows_it and "<img src=x" not in as_a_wiki_shows_it
    assert "<em>plain</em>" in as_a_wiki_shows_it and "<em>a</em>" not in as_a_wiki_shows_it


def test_a_rebuild_redoes_only_what_changed(pipeline_file, tmp_path):
    source, weights, out = pipeline_file(SMALL), tmp_path / "weights.py", tmp_path / "site"
    weights.write_text("SCALE = 2")

    def drawn():
        return [
            title.removeprefix("pair / ") for title in harness.build_tutorial(source, out=out).drawn
        ]

    assert drawn() == ["inlined", "root"]
    lesson = (out / "pair.md").read_text()
    # Inlined: 6 stores, and 12 calls for 8 points.
    assert "| 6 | 12 | 0 | 4 |" in lesson and "| inlined | **6** | 12 | **0** |" in lesson
    assert "Least repeated work: root (0)." in lesson
    blocks = as_html(lesson)
    assert "<li>No value is computed twice.</li>" in blocks
    assert blocks.count('<p><a href="runs/pair/') == 2
    assert str(tmp_path) not in (out / ".halide-viz-tutorial.json").read_text()

    before = ages(out)
    assert drawn() == []
    assert ages(out) == before

    source.write_text(source.read_text().replace("Kept whole.", "Kept entire."))
    assert drawn() == ["root"]
    assert "Kept entire." in (out / "pair.html").read_text()
    assert ages(out)["runs/pair/inlined.gif"] == before["runs/pair/inlined.gif"]
    assert ages(out)["lessons/pair.html"] != before["lessons/pair.html"]

    (out / "runs/pair/notes.txt").write_text("mine")
    (out / "runs/pair/root.strip.png").write_text("retouched")
    source.write_text(source.read_text().rpartition("@pair.schedule")[0])
    assert drawn() == []
    assert {path.name for path in (out / "runs/pair").glob("[!i]*")} == {
        "notes.txt",
        "root.strip.png",
    }

    weights.write_text("SCALE = 3")
    assert drawn() == ["inlined"]
    (out / "runs/pair/inlined.gif").unlink()
    assert drawn() == ["inlined"]


def test_a_build_destroys_no_page_and_a_failure_no_picture(pipeline_file, tmp_path):
    source, out = pipeline_file(SMALL), tmp_path / "site"
    (tmp_path / "weights.py").write_text("SCALE = 2")
    (out / "lessons").mkdir(parents=True)
    (out / "lessons/pair.html").write_text("Mine.")
    with pytest.raises(harness.BadInput, match=r"would replace lessons/pair\.html"):
        harness.build_tutorial(source, out=out)
    assert (out / "lessons/pair.html").read_text() == "Mine."

    (out / "lessons/pair.html").rename(out / "index.md")
    with pytest.raises(harness.BadInput, match=r"would replace index\.md"):
        harness.build_tutorial(source, out=out)
    assert (out / "index.md").read_text() == "Mine."

    (out / "index.md").unlink()
    harness.build_tutorial(source, out=out)
    source.write_text(source.read_text().replace("compute_root", "compute_toot"))
    assert list(harness.build_tutorial(source, out=out).failures) == ["pair / root"]
    assert (out / "runs/pair/root.gif").exists()


def test_the_course_covers_the_gallery_and_types_no_figure():
    assert sorted({lesson.pipeline for lesson in course()}) == gallery_names()
    for lesson in course():
        for words in map(words_of, lesson.texts):
            assert words.strip() and not re.search(r"(?<!L)\d", words), lesson.name


def test_the_course_explains_each_term_where_it_first_uses_it():
    words = "\n".join(words_of(text) for lesson in course() for text in lesson.texts)
    first_uses = [re.search(rf".{{,2}}\b{term}s?\b.{{,2}}", words, re.I)[0] for term in glossary()]
    assert first_uses and not [use for use in first_uses if use.count("**") < 2]


def test_a_lesson_quotes_only_lines_that_its_pipeline_has():
    quoted = [
        (lesson.pipeline, line)
        for lesson in course()
        for block in re.findall(r"```python\n(.*?)```", lesson.algorithm, re.S)
        for line in block.splitlines()
    ]
    assert quoted
    for name, line in quoted:
        assert line in (Path(__file__).parents[1] / f"pipelines/{name}.py").read_text()


def test_the_glossary_leads_to_the_lesson_that_explains_a_term(site, page):
    page.goto((site / "staging.html").as_uri())
    page.get_by_role("link", name="Glossary").first.click()
    page.wait_for_url("**/glossary.html")
    assert page.locator("dt").all_inner_texts() == list(glossary())
    page.locator("dt:text-is('wrapper') + dd a").click()
    page.wait_for_url("**/staging.html*")
    assert page.locator(".prose strong", has_text="wrapper").count() == 1


def test_the_lesson_on_register_tiles_shows_each_hot_loop(tmp_path, page):
    assert not harness.build_tutorial("register_tiles", out=tmp_path).failures
    page.goto((tmp_path / "register-tiles.html").as_uri())
    one, _, too_large = page.locator(".assembly pre").all_inner_texts()
    assert "Spill" in too_large and "Spill" not in one
    assert "instructions" in totals(page.locator("#schedule-tile"))
    several_statements = page.locator("#schedule-too_large .diagnosis code").last
    assert "\n" in several_statements.inner_text()


def test_the_lesson_on_tuning_counts_at_the_real_size(tmp_path, page):
    assert not harness.build_tutorial("edges", out=tmp_path).failures
    lesson = (tmp_path / "tuning.md").read_text()
    assert f"its {640 * 480:,} values" in lesson and "has no parallel loop" in lesson

    # It has the longest numbers and the most columns.
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto((tmp_path / "tuning.html").as_uri())
    assert overflowing(page, ".totals dd, #comparison .table") == []
    assert page.locator("#schedule-plain .totals dd").evaluate_all("""cells => cells.every(
        (cell, at) => !at || cell.offsetTop > cells[at - 1].offsetTop
            || cell.offsetLeft - cells[at - 1].offsetLeft - cells[at - 1].offsetWidth >= 16
    )""")

    page.set_viewport_size(PHONE)
    assert overflowing(page, "#comparison .table") == []


def test_the_lessons_on_blur_keep_their_size_and_their_long_names_fit_a_phone(tmp_path, page):
    assert not harness.build_tutorial("blur", out=tmp_path).failures
    # An autoscheduler's wide tiles in one lesson must not enlarge another's pictures.
    assert "Counted at a size of 16×16" in (tmp_path / "the-trade-off.md").read_text()
    page.set_viewport_size(PHONE)
    for lesson in ("the-trade-off", "autoschedulers"):
        page.goto((tmp_path / f"{lesson}.html").as_uri())
        assert page.locator("#comparison .table").count()
        assert overflowing(page, "#comparison .table") == []


def test_the_lesson_on_tails_shows_the_masked_vector_of_the_untraced_code(tmp_path):
    harness.build_tutorial("vector_add", out=tmp_path)
    assert "The 20 values go in 3 vectors of 8" in (tmp_path / "vector-tails.md").read_text()


def test_the_first_lessons_player_shows_only_what_it_explains(tmp_path, page):
    harness.build_tutorial("gradient", out=tmp_path)
    page.goto((tmp_path / "loop-order.html").as_uri())
    frame = page.locator("#schedule-row_major iframe")
    frame.scroll_into_view_if_needed()
    frame.content_frame.locator("html[data-ready]").wait_for()
    assert re.fullmatch(r"\d+ stores", frame.content_frame.locator("#cell").inner_text())
    frame.content_frame.get_by_role("button", name="Previous store").click()
    expect(frame.content_frame.locator("#cell")).to_have_text(re.compile(r"stored 1× so far$"))


def test_a_lone_generator_shows_its_decorator_its_size_and_all_of_a_wide_loop_nest(
    pipeline_file, tmp_path, page
):
    source = pipeline_file("""
        @hl.generator(name="wide")
        class Wide:
            out = hl.OutputBuffer(hl.Int(32), 2)

            def generate(self):
                self.out[x, y] = x + y
                self.out.split(x, xo, hl.Var("a_long_name_" * 4), 2)
    """)
    harness.build_tutorial(source, out=tmp_path / "site")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto((tmp_path / "site/wide.html").as_uri())
    assert overflowing(page, ".run pre") == []
    for text in (page.inner_text("main"), (tmp_path / "site/wide.md").read_text()):
        assert '@hl.generator(name="wide")\nclass Wide:' in text
        assert text.count("Counted at a size of") == 1


def test_the_markdown_has_the_listing_that_the_site_folds_away(tmp_path):
    harness.build_tutorial("broadcast_add", out=tmp_path)
    assert "def stretched(" in (tmp_path / "broadcasting.md").read_text()


def test_gpu_loops_are_marked_as_parallel_ones_are():
    for kind in ("parallel", "gpu_block", "gpu_thread"):
        assert f'<span class="nd">{kind}</span>' in highlighted(f"  {kind} y:", "halide-loops")


def test_a_caption_loses_its_markdown_and_keeps_its_arithmetic():
    assert wording.unmarked("**All** of `a*b*`, *once*: [why](x.md)") == "All of a*b*, once: why"
    assert wording.unmarked("a*b*c, 2 * x * y, f[x](y)") == "a*b*c, 2 * x * y, f[x](y)"


def test_prose_is_held_to_the_figures():
    funcs = {"f": FuncFigures("func", "int32", False, storage=[8, 2])}
    runs = {"a": Figures("p", "a", [4], True, [], stores=1200, funcs=funcs)}
    assert filled("{a.stores} in {a.f.storage}\n\n::: 0 < a.stores", runs) == "1,200 in 8×2"
    for text in ("{a.stors}", "{b.stores}", "{a.g.stores}", "{a.loads}", "::: a.stores < 5"):
        with pytest.raises(harness.PipelineFailed):
            filled(text, runs)


@pytest.mark.parametrize(
    ("docstring", "html"),
    [
        ("# Big", "<h3>Big</h3>"),
        ("a <b> `<c>` 1 < 2", "a &lt;b&gt; <code>&lt;c&gt;</code> 1 &lt; 2"),
        ("```\n<i>\n# open", "&lt;i&gt;\n# open</code></pre>\n<p>after</p>"),
        ("[go](javascript:alert(1))", "<p>[go](javascript:alert(1))</p>"),
    ],
)
def test_a_docstring_keeps_to_its_own_section(docstring, html):
    assert html in as_html(f"{tamed(docstring)}\n\nafter")
