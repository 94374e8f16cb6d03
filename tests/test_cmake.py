"""CMake build folders, and what a baseline remembers of a plain C++ file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import cmake
import halide as hl
import pytest

import harness
from harness.cpp.cmake import halide_libraries

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.28)
        project(photo)
        find_package(Python 3 REQUIRED COMPONENTS Interpreter)
        find_package(Halide REQUIRED COMPONENTS Python)
        set(OFFSET 1 CACHE STRING "")
        configure_file(offset.h.in made/offset.h)
        add_library(helpers STATIC helpers.c)
        target_include_directories(helpers PUBLIC include "${CMAKE_BINARY_DIR}/made")
        add_subdirectory(filters)
    """,
    "filters/CMakeLists.txt": """
        add_halide_generator(generators SOURCES ramps.cpp LINK_LIBRARIES helpers)
        target_compile_definitions(generators PRIVATE "STEP=(1 + 1)")
        foreach (bits 8 16)
            add_halide_library(ramp_u${bits} FROM generators GENERATOR ramp
                               PARAMS out.type=uint${bits} "lanes=$<IF:$<CONFIG:Release>,4,2>")
        endforeach ()
        add_halide_library(wide FROM generators GENERATOR ramp PARAMS out.type=int32 lanes=0
                           TARGETS x86-64-linux-avx2 x86-64-linux FEATURES no_asserts)
        add_halide_library(chosen FROM photo::halide_generators::generators GENERATOR ramp
                           AUTOSCHEDULER Halide::Mullapudi2016
                           PARAMS out.type=int32 autoscheduler.parallelism=2)
        add_halide_library(outside FROM generators)
        add_library(externs externs.cpp)
        target_link_libraries(outside INTERFACE externs)
        add_halide_generator(scripts SOURCES flat.py)
        add_halide_library(flat FROM scripts PARAMS level=7)
    """,
    "offset.h.in": "#define OFFSET @OFFSET@",
    "include/helpers.h": '#include "offset.h"\nextern "C" int ten(void);',
    "helpers.c": "int ten(void) { int new = 10; return new; }",
    "filters/externs.cpp": 'extern "C" int doubled(int x) { return 2 * x; }',
    "filters/ramps.cpp": """#include "Halide.h"
        #include "helpers.h"
        struct Ramp : Halide::Generator<Ramp> {
            GeneratorParam<int> lanes{"lanes", 1};
            Output<Buffer<void, 1>> out{"out"};
            void generate() {
                Halide::Var x;
                out(x) = cast(out.type(), x * STEP + ten() + OFFSET);
                out.set_estimates({{0, 4096}});
                if (!using_autoscheduler()) {
                    out.vectorize(x, lanes ? lanes : natural_vector_size<int>());
                }
            }
        };
        HalideExtern_1(int, doubled, int);
        struct Outside : Halide::Generator<Outside> {
            Output<Buffer<int, 1>> out{"out"};
            void generate() {
                Halide::Var x;
                out(x) = doubled(x);
                out.set_estimates({{0, 64}});
            }
        };
        HALIDE_REGISTER_GENERATOR(Ramp, ramp)
        HALIDE_REGISTER_GENERATOR(Outside, outside)
    """,
    "filters/flat.py": """import halide as hl
@hl.generator(name="flat")
class Flat:
    level = hl.GeneratorParam(0)
    out = hl.OutputBuffer(hl.Int(32), 1)
    def generate(self):
        self.out[hl.Var("x")] = self.level
""",
}


def configure(source, build, *options):
    packages = next(Path(hl.install_dir()).glob("lib*/cmake"))
    command = [Path(cmake.CMAKE_BIN_DIR, "cmake"), "-S", source, "-B", build, *options]
    command += [f"-DCMAKE_PREFIX_PATH={packages}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run([*command, "-DCMAKE_BUILD_TYPE=Release"], check=True, stdout=subprocess.DEVNULL)
    return build


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    project = tmp_path_factory.mktemp("my project")
    for name, text in PROJECT.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text + "\n")
    return configure(project, project / "build", "-DOFFSET=100")


def contents(folder):
    return {each: each.stat().st_mtime_ns for each in folder.rglob("*")}


def test_each_library_is_built_as_the_project_says(build):
    before = contents(build)
    run = harness.run(f"{build}:ramp_u16", size=(4,))
    assert (run.outputs["out"].dtype, run.figures.vector_width) == ("uint16", 4)
    assert run.outputs["out"].tolist() == [110, 112, 114, 116]
    assert harness.run(f"{build}:outside", size=(2,)).outputs["out"].tolist() == [0, 2]
    assert harness.run(f"{build}:flat", size=(1,)).outputs["out"].tolist() == [7]
    assert contents(build) == before


def test_the_twins_that_were_used_last_are_kept(build, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.cpp.cmake.cache_folder", lambda _: tmp_path)
    monkeypatch.setattr("harness.cpp.cmake._KEPT_TWINS", 1)
    (tmp_path / "old.halide-viz-twin" / "CMakeFiles").mkdir(parents=True)
    assert halide_libraries(build)
    (twin,) = tmp_path.glob("*.halide-viz-twin")
    assert (twin / "CMakeCache.txt").exists()


def test_targets_and_autoschedulers_are_variants(build, viz):
    runs = viz.runs("stats", f"{build}:wide")
    assert [(run["schedule"], run["vector_width"]) for run in runs] == [
        ("default,target=x86-64-linux-avx2-no_asserts", 8),
        ("default,target=x86-64-linux-no_asserts", 4),
    ]
    (run,) = viz.runs("stats", f"{build}:chosen", "--size", "4096")
    assert run["schedule"] == "auto:Mullapudi2016" and run["vector_width"] > 1
    assert "Did you mean 'ramp_u8'" in viz("stats", f"{build}:ramp_8", status=2).err


def test_a_parameter_goes_to_the_generators_that_have_it(build, viz):
    runs = viz.runs("stats", build, "-s", "default", "--param", "lanes=2")
    widths = {run["pipeline"]: run["vector_width"] for run in runs}
    assert widths == {"flat": 1, "outside": 1, "ramp_u16": 2, "ramp_u8": 2, "wide": 2}
    assert "Did you mean 'lanes'" in viz("stats", build, "--param", "lane=2", status=2).err


def test_the_gate_follows_the_projects_files_from_any_build(build, viz, tmp_path, monkeypatch):
    project = build.parent
    monkeypatch.chdir(project)
    assert "7 written" in viz("accept", "build").out
    kept = sorted(project.glob("baselines/*/*.json"))
    assert len(kept) == 7 and not any(project.name in each.read_text() for each in kept)

    lists = project / "filters/CMakeLists.txt"
    edited = lists.read_text().replace("8 16", "8").replace("level=7", "level=8")
    lists.write_text(edited)
    try:
        verdicts = harness.check()
        changed = {each.title: each.status for each in verdicts.findings if each.status != "same"}
        assert changed == {"flat / default": "changed", "ramp_u16 / default": "orphaned"}
        other = configure(project, tmp_path / "elsewhere", "-DOFFSET=100")
        viz("check", f"{other}:ramp_u8")
        lists.write_text(edited.replace("PARAMS level=8", "FEATURES no_asserts PARAMS level=7"))
        (result,) = harness.check("build:flat").findings
        assert (result.status, result.changes[0].figure) == ("changed", "target")
        lists.write_text("nonsense(")
        assert "CMake cannot configure" in viz("check", "build", status=2).err
    finally:
        lists.write_text(PROJECT["filters/CMakeLists.txt"])


def test_a_baseline_of_a_file_remembers_its_flags(viz, tmp_path, monkeypatch):
    (tmp_path / "old/include").mkdir(parents=True)
    (tmp_path / "old/include/extra.h").touch()
    source = (Path(__file__).parents[1] / "pipelines/dilate.cpp").read_text()
    (tmp_path / "old/my.cpp").write_text(f"#include <extra.h>\n{source}")
    monkeypatch.chdir(tmp_path / "old")
    monkeypatch.setenv("CXXFLAGS", f"-I{tmp_path}/old/include -I /usr/include")
    viz("accept", "my.cpp", "--time-size", "64x64", "--param", "strip=4")
    monkeypatch.delenv("CXXFLAGS")
    monkeypatch.chdir(tmp_path)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    kept = json.loads((moved / "baselines/dilate_cpp/default.json").read_text())
    assert kept["given_cxxflags"] == ["-I$BASELINES/../include", "-I", "/usr/include"]
    viz("check")
    said = " ".join(viz("accept", "new/my.cpp", "--param", "strip=8").out.split())
    assert "had --param strip=4 CXXFLAGS=" in said and "has --param strip=8 CXXFLAGS=" in said
