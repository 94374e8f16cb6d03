"""GPU schedules: textbook figures, diagnoses, and each command."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from advice import rescheduled
from test_player import Viewer

import harness
from harness.render.films import film_of

COPY = "src = harness.image('src', hl.Float(32), (64, 64))\nf[x, y] = src[x, y] * 2\n"
BLUR = COPY + "g[x, y] = f[x, y] + f[x + 2, y + 2]\n"
SOURCE = "src = harness.image('src', hl.Float(32), (128, 128))\n"
TILES = "g.gpu_tile(x, y, xi, yi, {}, {})"
STAGED = "f.compute_at(g, x).gpu_threads(x, y)"
IN_STEPS = "tile(x, y, xi, yi, {}, {}, hl.TailStrategy.GuardWithIf).gpu_threads(xi, yi)"
ROWS = "r = hl.RDom([(0, 128)]) \n f[y] = 0 \n f[y] += hl.i32(src[r.x, y] * 9) \n"
TAPS = "r = hl.RDom([(0, 4)]) \n f[x, y] = 0 \n f[x, y] += hl.i32(src[x, y + r.x] * 9) \n"
OWN_KERNEL = TILES.format(32, 8) + "\n f.compute_root().gpu_tile(x, y, xi, yi, 32, 8)"


def causes(run):
    return {each.cause: each for each in run.figures.diagnoses}


@pytest.mark.parametrize(
    ("schedule", "sectors", "ways", "advice"),
    [
        ("direct", 32, None, "src.in_().compute_at(flipped, x).gpu_threads(hl._0, hl._1)"),
        ("staged", 4, 32, "tile.align_storage(x, 33)"),
        ("padded", 4, 1, None),
    ],
)
def test_the_textbook_transpose(schedule, sectors, ways, advice):
    figures = harness.run("gpu_transpose", schedule).figures
    assert figures.funcs["src"].gpu.sectors_per_load == sectors
    assert figures.funcs["flipped"].gpu.sectors_per_store == 4
    assert figures.most_bank_conflict_ways == ways
    assert [each.suggestion for each in figures.diagnoses] == [advice] * bool(advice)


def test_a_kernel_has_its_shape_and_none_of_a_cpus_figures(viz):
    (run,) = viz.runs("stats", "gpu_blur", "-s", "shared_memory")
    shape = {"blocks": [2, 4, 1], "threads": [32, 10, 1], "shared_bytes": 32 * 10 * 4}
    assert run["kernels"] == [
        {"func": "blur_y", "stage": 0, "launches": 1, "idle_share": 64 / 640, **shape}
    ]
    assert run["funcs"]["blur_x"]["gpu"]["memory"] == "shared"
    for figures in (run, run["funcs"]["blur_x"]):
        unknown = ("peak_stack_bytes", "cache_misses", "parallel_tasks", "distance")
        assert [figures[key] for key in unknown] == [None] * 4


def test_a_saved_trace_keeps_its_kernels_and_a_damaged_one_is_refused(viz, tmp_path):
    path = tmp_path / "trace.txt"
    path.write_text(viz("trace", "gpu_blur", "-s", "shared_memory", "--encoding", "text").out)
    assert viz.runs("stats", path)[0]["kernels"][0]["idle_share"] == 0.1
    path.write_text(path.read_text().replace('"threads":[32,', f'"threads":[{2**70},'))
    assert "note is damaged" in viz("stats", path, status=2).err


def test_threads_down_a_column_are_told_to_turn(run):
    found = run((32, 32), COPY + "f.gpu_tile(y, x, yi, xi, 32, 32)\nreturn f")
    assert found.figures.funcs["f"].gpu.sectors_per_store == 32
    assert causes(found)["uncoalesced"].suggestion == "f.reorder(xi, yi)"
    assert "gpu_block x.x" in found.trace.code.loop_nest
    assert "gpu_thread y.yi" in found.trace.code.loop_nest


def test_a_block_that_no_gpu_can_launch(run):
    body = """
        f[x, y] = hl.f64(x + y)
        g[x, y] = f[x, y] + f[x + 48, y + 48]
        g.gpu_tile(x, y, xi, yi, 64, 32)
        f.compute_at(g, x)
        return g
    """
    found = causes(run((64, 32), body))
    assert found.keys() == {"too_many_threads", "too_much_shared", "idle_threads"}
    assert found["idle_threads"].suggestion == f"f.{IN_STEPS.format(64, 32)}"


@pytest.mark.parametrize(
    ("target", "size", "schedule", "text"),
    [
        ("host-cuda", (2, 1, 128), "gpu_threads(x, y, c)", "128 threads along z. CUDA allows 64."),
        ("host-metal", (2, 1, 128), "gpu_threads(x, y, c)", None),
        (
            "host-cuda",
            (1, 1 << 16, 1),
            "gpu_blocks(x, y)",
            "65,536 blocks along y. CUDA allows 65,535.",
        ),
        ("host-webgpu", (32, 16, 1), "gpu_threads(x, y)", "512 threads. WebGPU allows 256."),
    ],
)
def test_each_api_has_its_own_limits(run, target, size, schedule, text):
    block = "split(c, xo, c, 128, hl.TailStrategy.GuardWithIf).gpu_blocks(xo)." * (
        "threads" in schedule
    )
    body = f"g[x, y, c] = x + y + c \n g.{block}{schedule} \n return g"

    def refusals(run):
        return [each for each in run.figures.diagnoses if each.share == 1 and "allows" in each.text]

    before = run(size, body, target=target)
    assert [each.text.endswith(text) for each in refusals(before)] == [True] * bool(text)
    for each in refusals(before):
        assert not refusals(run(size, rescheduled(body, before, each), target=target))


def test_a_vector_is_one_access_only_where_it_is_aligned(run):
    body = "g[x, y] = x \n g.vectorize(x, 4).gpu_tile(x, y, xi, yi, 32, 4) \n {} \n return g"
    dense = "g.output_buffer().dim(0).set_bounds(0, 128).dim(1).set_bounds(0, 4).set_stride(128)"
    loose, aligned = (run((128, 4), body.format(each)).figures for each in ("", dense))
    # The same 16 sectors, for each of four stores or for one.
    assert (loose.sectors, aligned.sectors) == (4 * 4 * 16, 4 * 16)


def halo(width):
    return f"f[x, y] = src[x, y] * 2 \n g[x, y] = f[x, y] + f[x + {width}, y + {width}] \n"


@pytest.mark.parametrize(
    ("cause", "kept", "replaced"),
    [
        ("partial_warp", "g[x, y] = x", "g.gpu_blocks(x, y)"),
        ("partial_warp", halo(2) + STAGED, TILES.format(16, 16)),
        ("uncoalesced", "g[x, y] = src[x, y]", TILES.format(2, 32)),
        ("uncoalesced", "g[x, y] = src[x, y] \n" + TILES.format(64, 8), "g.unroll(xi, 2)"),
        ("uncoalesced", "g[x, y] = src[y, x] \n" + TILES.format(64, 4), ""),
        (
            "uncoalesced",
            "g[x, y] = hl.BoundaryConditions.repeat_edge(src)[y, x] \n" + TILES.format(32, 8),
            "",
        ),
        (
            "uncoalesced",
            "r = hl.RDom([(0, 4)]) \n f[x, y] = 0.0 \n f[x, y] += src[x, r.x] * src[r.x, y] \n"
            "g[x, y] = f[x, y] \n g.gpu_tile(y, x, yi, xi, 16, 16) \n f.compute_at(g, yi)",
            "",
        ),
        (
            "uncoalesced",
            "edged = hl.BoundaryConditions.repeat_edge(src) \n f[x, y] = edged[x, y] + 1 \n"
            "g[x, y] = edged[y, x] + f[x, y] \n f.compute_root().gpu_tile(x, y, xi, yi, 32, 8) \n"
            + TILES.format(32, 8),
            "",
        ),
        ("idle_threads", halo(8) + TILES.format(8, 8) + "\n f.compute_at(g, x)", STAGED),
        (
            "idle_threads",
            halo(1) + TILES.format(31, 8) + "\n f.compute_at(g, x).split(x, xo, xi, 2).unroll(xi)",
            "",
        ),
        ("too_many_threads", halo(32) + TILES.format(32, 8) + "\n f.compute_at(g, x)", STAGED),
        ("uncoalesced", "g[x, y] = src[x, y] \n" + TILES.format(64, 8), "g.vectorize(xi, 4)"),
        (
            "serial_reduction",
            ROWS + "g[x, y] = f[y] + x",
            "g.gpu_blocks(y).gpu_threads(x) \n f.compute_at(g, y)",
        ),
        (
            "serial_reduction",
            ROWS + "g[x, y] = f[y]",
            "g.gpu_tile(y, yi, 32).reorder(x, yi) \n f.compute_at(g, yi)",
        ),
        (
            "serial_reduction",
            ROWS + "g[x, y] = f[y] + x",
            TILES.format(32, 8)
            + "\n f.compute_root().gpu_tile(y, yi, 32).update().gpu_tile(y, yi, 32)",
        ),
        ("extra_kernel", "f[x, y] = src[x, y] * 2 \n g[x, y] = f[x, y] + 1", OWN_KERNEL),
        (
            "extra_kernel",
            TAPS + "g[x, y] = f[x, y] + f[x + 1, y]",
            OWN_KERNEL + "\n f.update().gpu_tile(x, y, xi, yi, 32, 8, hl.TailStrategy.GuardWithIf)",
        ),
        (
            "wide_bounds",
            "f[x, y] = src[x, y] * 2 \n"
            "h = hl.BoundaryConditions.mirror_image(f, [(0, 64), (0, 32)]) \n"
            "g[x, y] = h[x - 1, y] + h[x, y + 1]",
            TILES.format(32, 8) + "\n" + STAGED,
        ),
        ("left_on_cpu", halo(1) + TILES.format(32, 8) + "\n f.compute_root()", ""),
    ],
)
def test_a_suggestion_is_legal_and_removes_its_cause(run, cause, kept, replaced):
    body = f"{SOURCE} {kept} \n {replaced} \n return g"
    before = run((64, 32), body)
    after = run((64, 32), rescheduled(body, before, causes(before)[cause]))
    np.testing.assert_array_equal(after.outputs["g"], before.outputs["g"])
    assert causes(after).keys().isdisjoint([cause, "too_many_threads"])


def test_stages_that_are_smaller_than_their_block_are_let_be(run):
    schedule = "f.compute_at(g, x).tile(x, y, xi, yi, 2, 2).gpu_threads(x, y) \n return g"
    found = run((32, 32), f"{SOURCE} {halo(0)} {TILES.format(32, 32)} \n {schedule}")
    assert found.figures.kernels[0].idle_share == (1024 - 256) / 2048
    assert "idle_threads" not in causes(found)


def test_a_tiny_kernel_may_waste_threads(run):
    body = "f[x] = x \n g[x, y] = f[x] * y \n f.compute_root().gpu_tile(x, xi, 16)"
    assert not causes(run((64, 64), f"{body} \n return {TILES.format(32, 8)}"))


def test_a_total_down_a_column_is_uncoalesced(run):
    body = """
        r = hl.RDom([(0, 128)])
        f[()] = 0.0
        f[()] += src[3, r.x]
        g[x] = f[()]
        f.compute_root().gpu_single_thread().update().atomic().gpu_tile(r.x, hl.RVar("ri"), 32)
        return g
    """
    assert "touches 32 sectors" in causes(run((1,), SOURCE + body))["uncoalesced"].text


def test_a_histogram_is_not_told_to_coalesce(run):
    body = """
        src = harness.image("src", hl.UInt(8), (64, 64))
        r = hl.RDom(src)
        h[x] = 0
        h[hl.i32(src[r.x, r.y])] += 1
        h.gpu_tile(x, xi, 32).update().atomic().gpu_blocks(r.y).gpu_threads(r.x)
        return h
    """
    figures = run((256,), body).figures
    assert figures.funcs["h"].gpu.sectors_per_load > 4 and figures.diagnoses == []


def test_a_func_between_two_kernels_and_a_partial_warp(run):
    body = """
        h[x, y] = g[x, y] + 1
        f.compute_root().gpu_tile(x, y, xi, yi, 32, 2)
        g.compute_root()
        h.gpu_tile(x, y, xi, yi, 10, 3)
        return h
    """
    found = run((30, 30), BLUR + body)
    assert [kernel.func for kernel in found.figures.kernels] == ["f", "h"]
    assert (causes(found)["left_on_cpu"].func, causes(found)["partial_warp"].func) == ("g", "h")


def test_a_kernel_in_a_loop_a_single_thread_and_lanes(run):
    body = """
        r = hl.RDom([(1, 4)])
        f[x, y] = x
        f[x, r.x] += f[x, r.x - 1]
        g[()] = f[31, 4]
        h[x, y] = f[x, y] + g[()]
        f.compute_root().gpu_blocks(y).gpu_lanes(x).bound(x, 0, 32)
        f.update().reorder(x, r.x).gpu_tile(x, xi, 16)
        g.compute_root().gpu_single_thread()
        return h
    """
    kernels = run((32, 5), body).figures.kernels
    assert [(k.title, k.launches, k.blocks[0], k.threads[0]) for k in kernels] == [
        *(("f", 1, 5, 32), ("f.update(0)", 4, 2, 16), ("g", 1, 1, 1))
    ]


def test_what_only_the_real_target_refuses_is_refused(run):
    body = BLUR + "g.gpu_tile(x, y, xi, yi, 8, 8)\nf.compute_at(g, y)\nreturn g"
    with pytest.raises(harness.PipelineFailed, match="in between GPU block loops"):
        run((16, 16), body)


def test_the_picture_plays_kernels_in_turn_and_threads_together():
    run = harness.run("gpu_blur", "global_memory")
    (scene,) = film_of(run.trace, run.figures, harness.Style(), "gif").scenes
    stored = np.diff(scene.steps["stores"])
    # blur_x has 2x5 blocks of 32x8, and its last two have 2 rows to do. blur_y has 2x4.
    assert stored[stored > 0].tolist() == [1024, 1024, 128, 1024, 1024]
    assert [panel.box.node.footnote for panel in scene.panels] == ["global memory"] * 3
    grid = scene.blocks.grids[scene.blocks.shown[np.flatnonzero(stored == 128)[0] + 1, 1]]
    assert (grid.title, grid.busy) == ("block 1,4 of blur_x", "1" * 64 + "0" * 192)
    assert len(scene.blocks.outlines) == 18


def test_in_the_player_a_cell_tells_its_block_and_thread(page, tmp_path):
    viewer = Viewer(page, tmp_path)
    viewer.open(harness.run("gpu_blur", "shared_memory"), address="#step=16")
    assert "block (1, 2, 0), thread (8, 3, 0)" in viewer.hover("blur_y", 40, 19)
    assert "64 of 320 idle" in viewer.text(".threads")


def test_compare_holds_it_to_the_cpu_and_gives_it_no_time():
    comparison = harness.compare("gpu_blur", ["cpu", "shared_memory"], time_size=(64, 32))
    assert comparison.matches and comparison["cpu"].timing
    assert comparison["shared_memory"].timing is None
    assert "Only a GPU could time shared_memory." in comparison.verdict


def test_check_gates_a_kernels_shape(viz, tmp_path):
    source = (Path(__file__).parents[1] / "pipelines/gpu_blur.py").read_text()
    path = tmp_path / "mine.py"
    path.write_text(source)
    viz("accept", path, "-s", "shared_memory", "--time-size", "64x32")
    path.write_text(source.replace("32, 8)", "32, 4)"))
    lines = viz("check", path, "-s", "shared_memory", status=1).out.splitlines()
    assert any("kernel blur_y threads [32, 10, 1] [32, 6, 1]" in " ".join(x.split()) for x in lines)


def test_a_recorded_script_needs_no_gpu(cli, pipeline_file):
    script = pipeline_file("""
        f = hl.Func("f")
        f[x, y] = x + y
        f.gpu_tile(x, y, xi, yi, 32, 4)
        f.compile_jit(hl.Target("host-metal"))
        assert np.asarray(f.realize([64, 8]))[7, 63] == 70
        out = np.zeros((4, 32), np.int32)
        f.compile_to_callable([], hl.Target("host-opencl"))(out)
        assert out[3, 31] == 34
    """)
    result = cli("record", "--json", "--format", "png", "--", sys.executable, script)
    runs = json.loads(result.out)["runs"]
    assert [run["kernels"][0]["blocks"] for run in runs] == [[2, 2, 1], [1, 1, 1]]
    assert "metal" in " ".join(runs[0]["findings"]) and runs[0]["run_seconds"] is None


def test_the_gpu_autoscheduler():
    run = harness.run("gpu_transpose", "auto:Anderson2021")
    assert run.figures.kernels and run.figures.funcs["flipped"].points == 96 * 96


@pytest.mark.parametrize("copied", ["f.compute_root()", "src"])
def test_a_copy_to_the_device_needs_no_device(run, copied):
    body = f"""
        src = harness.image("src", hl.Int(32), (16, 16))
        f[x, y] = src[x, y] + y
        g[x, y] = f[x, y] * 2
        {copied}.in_().copy_to_device().compute_root()
        return g.gpu_tile(x, y, xi, yi, 8, 8)
    """
    found = run((16, 16), body, inputs={"src": np.ones((16, 16), np.int32)})
    assert [kernel.func for kernel in found.figures.kernels] == ["g"]
    assert found.outputs["g"][3, 5] == 8
