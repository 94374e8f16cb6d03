"""Runs a drawn pipeline with Halide alone, in a process that imports nothing of halide-viz."""

import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

REFUSED = 3
_SECONDS = 60


@dataclass
class Facts:
    outputs: list
    layouts: dict
    """The mins and strides of the input and of the output."""
    lowered: str
    unchecked: str
    """The same with no assertions, and with parallel loops still in place."""
    extents: dict
    profile: str

    def allocations(self, func):
        """For each `allocate` of a Func: its extents, 0 where one varies, and its padding."""
        site = rf"(?m)allocate {func}(?:\$\d+)?(?:\.\d)?\[\w+(.*?)\](?: in | if |$)"
        for product in re.findall(site, self.lowered):
            padded = re.fullmatch(r" \* \((.* \* .*) \+ (\d+)\)", product)
            if padded and len(_factors(product)) == 1:
                yield _factors(f" * {padded[1]}"), int(padded[2])
            else:
                yield _factors(product), 0


def _factors(product):
    while (flatter := re.sub(r"\([^()]*\)", "?", product)) != product:
        product = flatter
    return [int(each) if each.isdecimal() else 0 for each in product.split(" * ")[1:]]


def run_alone(case, folder):
    """None if Halide refuses the case, or crashes or hangs on it."""
    (folder / "alone.py").write_text(case.definition)
    command = [sys.executable, __file__, str(folder), *map(str, case.size)]
    environment = os.environ | {"HL_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode == REFUSED or done.returncode < 0:
        return None
    assert done.returncode == 0, done.stderr
    outputs, layouts, extents = pickle.loads((folder / "alone.pickle").read_bytes())
    texts = ((folder / f"{name}.stmt").read_text(errors="replace") for name in ("alone", "plain"))
    return Facts(outputs, layouts, *texts, extents, done.stdout + done.stderr)


def _main(folder, size):
    import halide as hl
    import numpy as np

    names = {"hl": hl, "np": np}
    exec((folder / "alone.py").read_text(), names)
    host = hl.get_host_target()
    profiled = host.with_feature(hl.TargetFeature.Profile)
    try:
        output = names["drawn"]()
        buffers = [hl.Buffer.make_bounds_query(each, size) for each in output.types()]
        output.realize(buffers, host)
        for buffer in buffers:
            buffer.allocate()
            np.asarray(buffer)[...] = 0
        output.realize(buffers, profiled)
        path, arguments = str(folder / "alone.stmt"), output.infer_arguments()
        output.compile_to_lowered_stmt(path, arguments, hl.StmtOutputFormat.Text, host)
        path, plain = (
            str(folder / "plain.stmt"),
            hl.Target(f"{host.to_string()}-no_asserts-no_bounds_query"),
        )
        hl.Pipeline(output).compile_to_conceptual_stmt(
            path, arguments, hl.StmtOutputFormat.Text, plain
        )
    except hl.HalideError:
        sys.exit(REFUSED)
    layouts, extents = {}, {}
    own = output.name().partition("$")[0]  # Halide adds a suffix where two names' hashes agree.
    for name, buffer in (("src", names["data"]), (own, buffers[0])):
        dimensions = [buffer.dim(axis) for axis in range(len(size))]
        layouts[name] = [(each.min(), each.stride()) for each in dimensions]
        extents[name] = [each.extent() for each in dimensions]
    asked = [slice(-low, extent - low) for (low, _), extent in zip(layouts[own], size, strict=True)]
    outputs = [np.array(np.asarray(each)[tuple(asked[::-1])]) for each in buffers]
    assert "harness" not in sys.modules
    (folder / "alone.pickle").write_bytes(pickle.dumps((outputs, layouts, extents)))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), [*map(int, sys.argv[2:])])
