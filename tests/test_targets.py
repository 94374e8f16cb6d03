"""Schedules that are written for another machine."""

import re
import sys

import halide as hl
import pytest
from numpy.testing import assert_array_equal

import harness


@pytest.mark.parametrize(
    ("target", "width"),
    [("arm-64-android", 4), ("x86-64-windows-avx2-no_runtime", 8)],
)
def test_a_generator_gets_the_targets_vectors(target, width):
    run = harness.run("dilate", "native", size=(64, 4), target=target)
    assert run.figures.vector_width == width
    assert any("so it has no time" in remark for remark in run.figures.remarks)
    here = harness.run("dilate", "scalar", size=(64, 4))
    assert_array_equal(run.outputs["dilated"], here.outputs["dilated"])


def test_only_a_schedule_for_this_machine_is_timed():
    def timing(target):
        return (
            harness.compare("dilate", ["native"], target=target, time_size=(32, 32)).runs[0].timing
        )

    assert timing("arm-64-android") is None
    assert timing("-".join(hl.get_host_target().to_string().split("-")[:3])).median > 0


def test_a_pipeline_function_can_ask_for_the_target(viz, pipeline_file):
    path = pipeline_file("""
        @harness.pipeline(size=(128,))
        def ramp():
            f = hl.Func("f")
            f[x] = x
            return f.vectorize(x, hl.get_target_from_environment().natural_vector_size(hl.Int(32)))
    """)
    (run,) = viz.runs("stats", path, "--target", "hexagon-32-qurt-hvx")
    assert run["vector_width"] == 32


def test_a_generator_may_demand_a_target_with_no_bounds_query(pipeline_file):
    path = pipeline_file("""
        @hl.generator(name="shifted")
        class Shifted:
            src = hl.InputBuffer(hl.Int(32), 1)
            out = hl.OutputBuffer(hl.Int(32), 1)

            def generate(self):
                assert self.target().has_feature(hl.TargetFeature.NoBoundsQuery)
                self.out[x] = self.src[x + 2]
    """)
    run = harness.run(path, size=(8,), target="host-no_bounds_query")
    assert run.figures.funcs["src"].bounds == [(2, 9)]


def test_a_gpu_target_is_never_dropped_in_silence(viz, monkeypatch):
    for api in ("metal", "opencl", "vulkan"):
        (run,) = viz.runs("stats", "dilate", "-s", "native", "--target", f"host-{api}")
        assert run["kernels"][0]["threads"] == [16, 16, 1] and api in " ".join(run["findings"])
    monkeypatch.setenv("HL_JIT_TARGET", "host-cuda")
    assert viz.runs("stats", "dilate", "-s", "native")[0]["kernels"]
    (run,) = viz.runs("stats", "blur", "-s", "tiled")
    assert "The target has a GPU, and the schedule does not use it." in run["remarks"]


def test_a_wrong_target_is_refused(viz):
    error = viz("stats", "dilate", "--target", "arm-64-andriod", status=2).err
    assert "'arm-64-andriod' is not a Halide target" in error


def test_no_target_looks_for_a_driver(cli, tmp_path):
    """glibc logs each library that is looked for, so this can fail where there are drivers too."""
    (tmp_path / "script.py").write_text(
        "import halide as hl; f, (x, b, t) = hl.Func(), hl.vars('x b t'); f[x] = x\n"
        "f.gpu_tile(x, b, t, 4).realize([8])"
    )
    logged = {
        "HL_JIT_TARGET": "host-cuda-vulkan-opencl",
        "LD_DEBUG": "libs",
        "LD_DEBUG_OUTPUT": str(tmp_path / "looked-for"),
    }
    (run,) = cli.runs("record", "--format", "png", "--", sys.executable, "script.py", env=logged)
    (given,) = cli.runs("stats", "dilate", "-s", "native", env=logged)
    assert run["kernels"] and given["kernels"]
    log = "".join(each.read_text() for each in tmp_path.glob("looked-for.*"))
    assert "libHalide" in log and not re.findall(r"lib(?:vulkan|cuda|OpenCL)\S*", log)
