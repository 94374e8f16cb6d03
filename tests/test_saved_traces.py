"""Traces as people bring them."""

import codecs
import contextlib
import gzip
import json
import random
import re
import struct

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_traces import STENCIL, raw_trace

import harness
from harness.errors import BadInput


def summary(run):
    stores = [np.column_stack(run.trace.stores(name)[:2]).tolist() for name in "fg"]
    return msgspec.to_builtins(run.figures), stores


def packets(data):
    at = 0
    while at < len(data):
        yield data[at : at + struct.unpack_from("<I", data, at)[0]]
        at += struct.unpack_from("<I", data, at)[0]


def in_newer_layout(data):
    """The 24-byte header of Halide's releases after 21."""
    converted = b""
    for packet in packets(data):
        size, id, type, kind, parent, element, count = struct.unpack_from("<7i", packet)
        header = size - 4, kind, parent, *((element, type) if kind < 2 else (id, 0)), count
        converted += struct.pack("<6i", *header) + packet[28:]
    return converted


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


TEXT_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": str.rstrip,
    "indented": each_line(lambda line: f"\t  {line}  "),
    "commented": each_line(lambda line: f"    // > {line}"),
    "logged": each_line(lambda line: f"2026-01-02 10:11:12.5(UTC) I/halide [Store 3]: {line}"),
    "coloured": each_line(lambda line: f"\x1b[32m{line}\x1b[0m"),
    "after a print": each_line(lambda line: f"working (1, 2)...{line}"),
    "square brackets": each_line(lambda line: line.replace("(", "[").replace(")", "]")),
    "in prose": lambda text: (
        "Store the output. Load it with np.load(path).\nIt prints Store f.0(x, y) = v lines:\n"
        f"```\n$ ./a.out\n{text}```\n"
    ),
    "utf-8 mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "latin-1 prose": lambda text: b"r\xe9sum\xe9\n" + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "a long line": lambda text: "x" * 3_000_000 + "\n" + text,
}


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_text_reads_the_same_however_it_was_saved(read, form):
    text = raw_trace(STENCIL).decode()
    (clean,), (saved,) = read(text), read(TEXT_FORMS[form](text))
    assert summary(saved) == summary(clean)
    assert (saved.figures.stores, saved.figures.loads) == (42, 24)
    assert saved.figures.funcs["f"].recomputed == 10
    assert saved.figures.funcs["f"].bounds == [(-1, 3), (-1, 2)]


@pytest.mark.parametrize("form", [bytes, gzip.compress, in_newer_layout])
def test_binary_reads_the_same_as_text(read, form):
    (text,), (binary,) = read(raw_trace(STENCIL)), read(form(raw_trace(STENCIL, "binary")))
    assert summary(binary) == summary(text)
    assert (binary.figures.peak_heap_bytes, binary.figures.parallel_tasks) == (None, None)


def test_every_kind_of_event_becomes_the_same_row_in_both(read):
    (text,), (binary,) = read(raw_trace(STENCIL)), read(raw_trace(STENCIL, "binary"))
    (text_chunk,), (binary_chunk,) = text.trace.rows, binary.trace.rows
    assert text_chunk.rows.tobytes() == binary_chunk.rows.tobytes()
    assert text_chunk.boxes.tolist() == binary_chunk.boxes.tolist()
    assert set(range(8)) <= set(text_chunk.rows["kind"].tolist())


@pytest.mark.parametrize("encoding", ["text", "binary"])
def test_a_trace_of_many_blocks_loses_nothing_at_their_edges(read, encoding):
    script = STENCIL.replace(
        "g.realize([4, 3])",
        "f.vectorize(x, 4, hl.TailStrategy.PredicateStores); g.realize([101, 300])",
    )
    (run,) = read(raw_trace(script, encoding))
    assert (run.figures.funcs["f"].stores, run.figures.loads) == (102 * 2 * 300, 101 * 300 * 2)
    stores = run.trace.stores("f")
    assert (stores.coordinates @ (10, 1) == stores.values).all()


def test_store_lines_alone_leave_loads_and_recomputation_unknown(read):
    lines = [line for line in raw_trace(STENCIL).decode().splitlines() if line.startswith("Store")]
    (run,) = read("\n".join(lines))
    producer = run.figures.funcs["f"]
    assert (producer.stores, producer.points, producer.stored_again) == (30, 20, 10)
    assert (producer.loads, producer.recomputed, run.figures.loads) == (None, None, None)
    assert run.figures.complete


@pytest.mark.parametrize("encoding", ["text", "binary"])
def test_padded_lanes_are_recovered_or_named(read, encoding):
    script = """
        f[x, y] = x + 10 * y
        f.vectorize(x, 7).realize([7, 3])
        g[x, y, c] = x + y + c
        g.reorder(c, x, y).bound(c, 0, 3).vectorize(c).realize([2, 2, 3])
    """
    seven, three = read(raw_trace(script, encoding))
    stores = seven.trace.stores("f")
    assert (stores.coordinates @ (1, 10) == stores.values).all()
    assert (seven.figures.points, seven.figures.complete) == (21, True)
    figures = three.figures
    assert (figures.stores, figures.points, figures.funcs["g"].bounds) == (12, None, None)
    assert "no power of two" in figures.incomplete_because[0]
    with pytest.raises(BadInput, match=r"nothing to draw.*no power of two"):
        three.save("never.png")


def test_predicated_loads_in_a_saved_trace_count_once(read):
    script = """
        h = hl.Func("h")
        f[x] = x
        g[x] = f[x] + f[x + 20]
        h[x] = g[x]
        f.compute_root()
        g.compute_root().vectorize(x, 4, hl.TailStrategy.PredicateLoads)
        h.realize([10])
    """
    assert read(raw_trace(script))[0].figures.funcs["f"].loads == 20


def test_lines_that_halide_cut_keep_their_coordinates(read):
    script = """
        f[x, y] = hl.f64(x) * 1e8
        out = hl.Buffer(hl.Float(64), [128, 2])
        out.set_min([1000000, 1000000])
        f.vectorize(x, 128).realize(out)
    """
    (run,) = read(raw_trace(script))
    assert (run.figures.stores, run.figures.points, run.figures.complete) == (256, 256, True)
    stores = run.trace.stores("f")
    known = ~np.isnan(stores.values)
    assert 200 < known.sum() < 256
    np.testing.assert_allclose(stores.values[known], stores.coordinates[known, 0] * 1e8, 1e-6)


@pytest.mark.parametrize("before", ["", "Produce f.0(0, 4)\n" * 3])
@pytest.mark.parametrize("kind", ["Produce", "Consume"])
def test_a_cut_line_with_a_box_has_no_box(read, before, kind):
    lanes = f"<{', '.join(['1000000'] * 256)}>"
    cut = f"{kind} f.0({lanes}, {lanes})"[:4094]
    stores = "".join(f"Store f.0({at}) = 1\n" for at in range(30_000))
    (run,) = read(f"{before}{cut}\n{stores}".encode())
    assert (run.figures.stores, run.figures.points) == (30_000, 30_000)
    assert max(chunk.rows["lanes"].max() for chunk in run.trace.rows) == 1


def test_several_threads_give_exact_counts(read):
    script = """
        r = hl.RDom([(0, 3)])
        f[x, y] = x
        f[x, y] += r.x
        g[x, y] = f[x, y] + f[x, y + 1]
        f.compute_at(g, y)
        g.parallel(y).realize([200, 64])
    """
    (run,) = read(raw_trace(script, "binary", threads=4))
    producer = run.figures.funcs["f"]
    assert (producer.points, producer.recomputed, producer.updates) == (
        200 * 65,
        200 * 63,
        200 * 128 * 3,
    )


def test_the_task_lines_of_later_halide_releases(read):
    def task(y, thread):
        return (
            f"Begin parallel task f.s0.y.0(0, 2) thread_id = {thread}\n"
            f"Store f.0({y}) = 1\nEnd parallel task f.s0.y.0(0, 2)\n"
        )

    figures = read(task(0, 7) + task(1, 7))[0].figures
    assert (figures.parallel_tasks, figures.task_balance, list(figures.funcs)) == (2, 1, ["f"])
    figures = read(task(0, 7) + task(1, 8))[0].figures
    assert (figures.parallel_tasks, figures.task_balance) == (2, None)


@pytest.mark.parametrize("encoding", ["text", "binary", "gzip"])
def test_a_cut_trace_gives_what_it_holds(read, encoding):
    data = raw_trace(STENCIL, "text" if encoding == "text" else "binary")
    data = gzip.compress(data) if encoding == "gzip" else data
    (run,) = read(data[: len(data) * 2 // 3 + 1])
    assert 0 < run.figures.stores < 42
    assert not run.figures.complete
    assert "stops before" in run.figures.incomplete_because[0]


@pytest.mark.parametrize(
    "line",
    [
        "Store f.0(1, x) = 3",
        "Store f.0(1, 2",
        "Store f(1, 2) = 3",
        "Load f.0(1, 2) = 3 4",
        "Store f.0(<1, 2>, <3>) = <1, 2>",
        "Store f.0(99999999999, 1) = 1",
    ],
)
def test_a_line_that_does_not_parse_is_reported(read, line):
    (run,) = read(f"Store f.0(0, 0) = 1\n\n{line}\nStore f.0(1, 0) = 1\n")
    assert (run.figures.stores, run.figures.complete) == (2, False)
    assert f"line 3 ({line})" in run.figures.incomplete_because[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no trace events"),
        (b"hello\nworld\n", "holds no trace events"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(99), "not a Halide trace"),
        (b"\x1f\x8b" + bytes(30), "gzip file is damaged"),
        (b"Store f.0(1) = 1\nStore f.0(1, 2) = 1\n", "1 dimensions in one event and 2"),
        (b"Store f.0(" + b"1, " * 20 + b"1) = 1", "limit is 16"),
        (b"Store f.99(1) = 1", "limit of 64 Tuple"),
        (b"".join(b"Store f%d.0(1) = 1\n" % n for n in range(2001)), "limit of 2,000 Funcs"),
        (b"Produce f.0(0, 1)\nStore f.0(0) = 1\n" * 5000, "limit of 4,096 Produce"),
        (b'Tag t.0() tag = "halide-viz/4 run {}"', "Upgrade halide-viz"),
        (b'Tag t.0() tag = "halide-viz/3 func {"name":"f"}"', "f is damaged: it has no definition"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_their_cause(read, content, message):
    with pytest.raises(BadInput, match=message):
        read(content)


def test_a_packet_that_claims_four_gigabytes_is_refused_at_its_byte(read):
    first = next(packets(raw_trace(STENCIL, "binary")))
    with pytest.raises(BadInput, match=f"packet at byte {len(first)} .*1,048,576"):
        read(first + b"\xfc\xff\xff\xff" + bytes(100))


def test_a_note_with_a_number_past_32_bits_is_refused(read):
    note = '{"name":"f","mins":[0],"extents":[1],"strides":[100000000000000000000]}'
    with pytest.raises(BadInput, match="note is damaged"):
        read(f'Tag a.0() tag = "halide-viz/1 buffer {note}"\nStore f.0(0) = 1\n')


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def test_a_note_that_was_edited_is_read_or_refused(viz, read):
    lines = viz("trace", "blur", "-s", "tiled_vectorized", "--size", "16x8").out.splitlines()
    notes = [re.fullmatch(r'(.*viz/3 (?:run|func|counts) )({.*)"', line) for line in lines]
    dice, refused = random.Random(0), 0
    for at in dice.choices([at for at, found in enumerate(notes) if found], k=200):
        note = json.loads(notes[at][2])
        holder, key = dice.choice([*places_in(note)])
        holder[key] = dice.choice([0, -1, 2**70, "zz", None])
        if holder[key] is None:
            del holder[key]
        edited = [*lines[:at], f'{notes[at][1]}{json.dumps(note)}"', *lines[at + 1 :], ""]
        try:
            assert read("\n".join(edited))[0].figures.funcs
        except BadInput:
            refused += 1
    assert 0 < refused < 200


def test_points_a_billion_apart_take_no_room(read, tmp_path):
    (run,) = read("Store f.0(-1000000000, 5) = 1\nStore f.0(2000000000, 2000000000) = 2\n")
    assert run.figures.funcs["f"].bounds == [(-(10**9), 2 * 10**9), (5, 2 * 10**9)]
    assert run.trace.cells.numbers.nbytes < 1000
    run.save(tmp_path / "sparse.png")


def test_several_runs_and_the_limits_on_them(viz, tmp_path):
    (tmp_path / "two.txt").write_bytes(raw_trace(STENCIL) + b"Store h.0(1) = 1\n")
    assert [run["stores"] for run in viz.runs("stats", "two.txt")] == [42, 1]
    assert [run["run"] for run in viz.runs("stats", "two.txt", "--run", "2")] == [2]
    assert "There is no run 3" in viz("stats", "two.txt", "--run", "3", status=2).err
    assert "is for a pipeline" in viz("stats", "two.txt", "--input-size", "8", status=2).err
    assert "first 1 of 2 runs" in viz("stats", "two.txt", "--max-runs", "1").err
    assert "--max-bytes" in viz("stats", "two.txt", "--max-bytes", "1k", status=2).err
    assert "--max-points" in viz("stats", "two.txt", "--max-points", "9", status=2).err
    assert [run["files"] for run in viz.runs("render", "two.txt", "-o", "a.png")] == [
        ["a-1.png"],
        ["a-2.png"],
    ]
    assert [
        run["files"] for run in viz.runs("render", "two.txt", "-o", "b.png", "--func", "h")
    ] == [["b-2.png"]]
    assert "Did you mean 'h'" in viz("render", "two.txt", "--func", "hh", status=2).err


def test_plotcal_spellings(cli, tmp_path):
    (tmp_path / "Halide.txt").write_bytes(raw_trace(STENCIL))
    no_display = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}
    result = cli(
        "render", "--Halide", "Halide.txt", "--Gif", "result.gif", "--Show", env=no_display
    )
    assert (tmp_path / "result.gif").read_bytes().startswith(b"GIF89a")
    assert "no display" in result.err


@pytest.mark.parametrize("encoding", ["text", "binary"])
def test_our_own_trace_keeps_every_figure_through_a_pipe(cli, encoding, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # A diagnosis names its file from here.
    traced = cli("trace", "blur", "-s", "parallel_strips", "--encoding", encoding).stdout
    (piped,) = cli.runs("stats", "-", stdin=traced)
    direct = msgspec.json.decode(
        msgspec.json.encode(harness.run("blur", "parallel_strips").figures)
    )
    assert piped == direct | {"error": None, "files": []}
    assert (piped["peak_heap_bytes"], piped["parallel_tasks"]) == (128, 4)


@pytest.mark.parametrize("encoding", ["text", "binary"])
@settings(max_examples=150)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4)), min_size=1, max_size=6
    )
)
def test_damage_gives_figures_or_a_message(read, encoding, edits):
    data = bytearray(raw_trace(STENCIL, encoding))
    for share, inserted, removed in edits:
        at = int(share * len(data))
        data[at : at + removed] = inserted
    with contextlib.suppress(BadInput):
        for run in read(bytes(data)):
            assert (
                sum(own.stores or 0 for own in run.figures.funcs.values()) <= run.trace.rows.length
            )


def test_vectors_of_bytes_with_no_coordinates_are_read(read):
    lanes, name = 64, b"f\0\0\0"
    header = struct.pack("<7i", 28 + lanes + len(name), 1, 1 | 8 << 8 | lanes << 16, 1, 0, 0, 0)
    (run,) = read((header + bytes(range(lanes)) + name) * 3)
    assert run.trace.stores("f").values.tolist() == [*range(lanes)] * 3


def test_a_note_counts_though_it_comes_a_block_after_its_funcs_name(read):
    """With the note, a second store into a full box is no update, since no marker says so."""
    lines = [
        'Tag f.0() tag = "func_type_and_dim: 1 0 32 1 1 0 1"',
        'Tag f.0() tag = "padding"\nEnd consume f.0(0, 1)\n' * 60_000,
        'Tag a.0() tag = "halide-viz/3 func {"name":"f","types":[[0,32]],"args":["x"],'
        '"stages":[{}]}"',
        *("Produce f.0(0, 1)", "Store f.0(0) = 1", "Store f.0(0) = 1", "End produce f.0(0, 1)"),
    ]
    own = read("\n".join(lines))[0].figures.funcs["f"]
    assert (own.recomputed, own.updates) == (1, 0)


def test_names_that_differ_in_one_byte_stay_apart(read):
    names = [f"stage_{number:03}_blur" for number in range(1000)]
    (run,) = read("".join(f"Store {name}.0({at}) = 1\n" for at in (0, 1) for name in names))
    assert [(func.name, func.stores) for func in run.trace.funcs] == [(name, 2) for name in names]
