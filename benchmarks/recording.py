"""How much longer a C++ program's own calls take under `record`. It needs a C++ compiler."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from harness.cpp import compiling
from harness.cpp.declaring import Recipe

PROGRAM = """
#include "Halide.h"
#include "halide_benchmark.h"

int main() {
    Halide::Buffer<float> src(2050, 2050);
    src.fill(1.0f);
    Halide::Var x, y, yi;
    Halide::Func rows, blur;
    rows(x, y) = src(x, y) + src(x + 1, y) + src(x + 2, y);
    blur(x, y) = rows(x, y) + rows(x, y + 1) + rows(x, y + 2);
    blur.split(y, y, yi, 32).parallel(y).vectorize(x, 8);
    rows.compute_at(blur, y).vectorize(x, 8);
    Halide::Buffer<float> out(2048, 2048);
    printf("%.1f ms\\n", 1e3 * Halide::Tools::benchmark(10, 1, [&] { blur.realize(out); }));
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "blur.cpp").write_text(PROGRAM)
        program = compiling.program(Recipe.of(folder / "blur.cpp", ["-g1", "-O2"]), folder)
        halide_viz = str(Path(sys.executable).with_name("halide-viz"))
        recorder = [halide_viz, "record", "--format", "png", "--max-values", "10k", "--"]
        for label, command in ("alone", [str(program)]), ("recorded", [*recorder, str(program)]):
            done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
            print(f"{label}: {done.stdout.decode().splitlines()[0]}")


if __name__ == "__main__":
    main()
