"""Measures whole processes against Halide, ffmpeg and HalideTraceViz, and prints the ratios.

It needs a Unix, Chromium for `watch` and the player, and about 7 GB in the temporary folder.
`docs/performance.md` has the results.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import psutil
from pages import timed_player, timed_saves

from harness.render.encoding import H264

HERE = Path(__file__).resolve().parent
VIZ = Path(sys.executable).with_name("halide-viz")
FFMPEG = imageio_ffmpeg.get_ffmpeg_exe()
FRAMES, SIDE, LARGE_SIDE, REPEATS = 309, 1024, 3200, 5
PLAIN_H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p"
HEADER = "| measure | halide-viz | against | ratio |\n| --- | ---: | --- | --- |"
Command = Sequence[str | Path | int]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    """Of the largest process."""


def cost(command: Command) -> Cost:
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read().decode()}")
    return Cost(seconds, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10))


def median_costs(*commands: Command, repeats: int = REPEATS) -> list[Cost]:
    """The commands take turns, so that a machine that speeds up or slows down favours none."""
    rounds = [[cost(command) for command in commands] for _ in range(repeats)]
    return [
        Cost(statistics.median(each.seconds for each in own), max(each.mebibytes for each in own))
        for own in zip(*rounds, strict=True)
    ]


def write_trace(path: Path, name: str, side: int, repeats: int = 1) -> float:
    """Returns the seconds that Halide takes to write it, not counting its compiling."""
    environment = os.environ | {"HL_JIT_TARGET": "host-trace_all", "HL_NUM_THREADS": "1"}
    if path.suffix != ".txt":
        environment["HL_TRACE_FILE"] = str(path)
    command = [sys.executable, str(HERE / "workloads.py"), name, str(side)]
    times = []
    for _ in range(repeats):
        with path.open("wb") as file:
            done = subprocess.run(
                command, env=environment, stdout=file, stderr=subprocess.PIPE, check=True
            )
        times.append(float(done.stderr))
        os.sync()  # Or the disk would still be busy with it during the next measurement.
    return statistics.median(times)


def render(trace: Path) -> Command:
    return [VIZ, "render", trace, "-o", trace.with_suffix(".mp4"), "--frames", FRAMES]


def peer_render(peer: Path, trace: Path, h264: str) -> Command:
    draw = [str(peer), *shlex.split("--auto_layout --size 1280 720 --timestep 7000 --hold 0")]
    encode = [FFMPEG, *shlex.split("-y -f rawvideo -pix_fmt bgr32 -s 1280x720 -i -")]
    encode += [*h264.split(), str(trace.with_name("peer.mp4"))]
    return ["sh", "-c", f"{shlex.join(draw)} < {shlex.quote(str(trace))} | {shlex.join(encode)}"]


def encoder_alone(trace: Path) -> Command:
    """ffmpeg on our own frames, already drawn and converted."""
    film, raw = trace.with_suffix(".mp4"), trace.with_name("frames.yuv")
    cost(render(trace))
    cost([FFMPEG, "-y", "-i", film, raw])
    os.sync()
    frames: Command = ["-f", "rawvideo", "-pix_fmt", "yuv420p", "-s", "1280x720", "-i", raw]
    return [FFMPEG, "-y", *frames, *H264.split(), film]


def row(measure: str, ours: float, against: str, theirs: float, faster: bool = False) -> None:
    ratio = f"{theirs / ours:.1f} times faster" if faster else f"{ours / theirs:.1f} times as long"
    print(f"| {measure} | {ours:.2f} s | {against}: {theirs:.2f} s | {ratio} |", flush=True)


def waiting_table(folder: Path) -> None:
    print(HEADER)
    bare: Command = [sys.executable, HERE / "workloads.py", "scalar", 16]
    make: Command = ["make", "-C", HERE.parent, "viz"]
    tiled: Command = [*make, "SCHEDULE=tiled"]
    first: Command = ["sh", "-c", 'NUMBA_CACHE_DIR=$(mktemp -d -p "$0") exec "$@"', folder, *tiled]
    cost(make)
    if chromium := shutil.which("chromium"):
        saves = [(each, cost(bare).seconds) for each in timed_saves(VIZ, chromium, folder, 9)]
        saved, alone = map(statistics.median, zip(*saves, strict=True))
        row("`watch`, from a save to the new picture", saved, "a bare script", alone)
    script, *costs = median_costs(bare, tiled, make, first)
    measures = "`make viz SCHEDULE=tiled`", "`make viz`, six schedules", "the first command"
    for measure, ours in zip(measures, costs, strict=True):
        row(measure, ours.seconds, "a bare script", script.seconds)
    blur: Command = ["run", "blur", "--out", folder]
    own, pillow = median_costs([VIZ, *blur], [sys.executable, HERE / "pillow_gif.py", *blur])
    row("`run blur`", own.seconds, "with Pillow's GIF encoder", pillow.seconds, faster=True)


def main_table(folder: Path, peer: Path | None) -> Cost:
    print(f"\n{HEADER}")
    costs = {}
    for name in ("vector", "scalar"):
        trace = folder / f"{name}.bin"
        written = write_trace(trace, name, SIDE, REPEATS)
        peers = [peer_render(peer, trace, h264) for h264 in (PLAIN_H264, H264)] if peer else []
        costs[name], alone, *theirs = median_costs(render(trace), encoder_alone(trace), *peers)
        measure, seconds = f"`render` to MP4, {name}", costs[name].seconds
        for against, other in zip(("HalideTraceViz", "the same, our H.264"), theirs, strict=False):
            row(measure, seconds, against, other.seconds, faster=True)
        row(measure, seconds, "the encoder alone", alone.seconds)
    (stats,) = median_costs([VIZ, "stats", trace])
    row("`stats`, scalar", stats.seconds, "Halide writing it", written)
    trace.unlink()

    text = folder / "scalar.txt"
    printed = write_trace(text, "scalar", SIDE)
    (reading,) = median_costs([VIZ, "stats", text])
    row("`stats`, scalar as text", reading.seconds, "Halide printing it", printed, faster=True)
    text.unlink()

    write_trace(trace, "scalar", LARGE_SIDE)
    large, large_stats = cost(render(trace)), cost([VIZ, "stats", trace])
    row("`render`, ten times the events", large.seconds, "scalar", costs["scalar"].seconds)
    row("`stats`, ten times the events", large_stats.seconds, "scalar", stats.seconds)
    trace.unlink()
    print("\n| peak memory | `render` | `stats` |\n| --- | ---: | ---: |")
    print(f"| scalar | {costs['scalar'].mebibytes} MiB | {stats.mebibytes} MiB |")
    print(f"| ten times the events | {large.mebibytes} MiB | {large_stats.mebibytes} MiB |")
    return costs["scalar"]


def shapes_table(folder: Path, scalar: Cost) -> None:
    print("\n| other shapes of trace | size | `render` | against scalar | peak memory |")
    print("| --- | ---: | ---: | --- | ---: |")
    trace = folder / "shape.bin"

    def measure(shape: str) -> None:
        ours, megabytes = cost(render(trace)), trace.stat().st_size / 1e6
        ratio = f"{ours.seconds / scalar.seconds:.1f} times as long"
        print(
            f"| {shape} | {megabytes:.0f} MB | {ours.seconds:.2f} s | {ratio} | "
            f"{ours.mebibytes} MiB |",
            flush=True,
        )

    for shape, name, side in (
        ("a realization per pixel", "per-pixel", 640),
        ("a hundred Funcs", "funcs", 144),
        ("a long reduction into one cell", "reduction", 1024),
    ):
        write_trace(trace, name, side)
        measure(shape)
    with trace.open("wb") as file:
        subprocess.run(
            [VIZ, "trace", HERE / "tasks.py", "--encoding", "binary"], stdout=file, check=True
        )
    measure("102,400 parallel tasks")
    dice = random.Random(0)
    points = ((dice.randrange(-(10**9), 10**9), dice.randrange(10**9)) for _ in range(100_000))
    trace.write_text("".join(f"Store f.0({x}, {y}) = {x % 256}\n" for x, y in points))
    measure("100,000 points over a billion coordinates")


def memory_table(folder: Path) -> None:
    edges: Command = [VIZ, "compare", HERE / "edges.py", "--out", folder / "out"]
    print("\n| peak memory | largest process | all processes |\n| --- | ---: | ---: |")
    print(f"| `compare edges.py` | {cost(edges).mebibytes} MiB | {total_mebibytes(edges)} MiB |")


def checking_table(folder: Path) -> None:
    print(f"\n{HEADER}")
    where: Command = [HERE / "edges.py", "--baselines", folder / "baselines"]
    cost([VIZ, "accept", *where])
    quick, full = median_costs([VIZ, "check", *where], [VIZ, "check", "--full", *where], repeats=3)
    row("`check edges.py`, unchanged", quick.seconds, "with `--full`", full.seconds, faster=True)


def player_table(folder: Path, chromium: str) -> None:
    print("\n| size | file | opens in | frame |\n| --- | ---: | ---: | ---: |")
    page = folder / "players/blur/tiled.html"
    for side in (16, 354, 1024):
        options = f"run blur -s tiled --format html --size {side}x{side} --out"
        cost([VIZ, *options.split(), page.parents[1]])
        opening, frame = timed_player(chromium, page)
        kilobytes = page.stat().st_size / 1e3
        print(f"| {side}×{side} | {kilobytes:,.0f} kB | {opening:.1f} s | {frame * 1e3:.0f} ms |")


def total_mebibytes(command: Command) -> int:
    """Workers share pages, so each process counts with its part of them where the system says."""
    silent = subprocess.DEVNULL
    process, peak = psutil.Popen([*map(str, command)], stdout=silent, stderr=silent), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            held = [each.memory_full_info() for each in (process, *process.children(True))]
            peak = max(peak, sum(getattr(each, "pss", each.uss) for each in held))
        time.sleep(0.1)
    return peak >> 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the HalideTraceViz binary of Halide 21")
    peer = parser.parse_args().peer
    if peer and not os.access(peer, os.X_OK):
        parser.error(f"{peer} is not a program.")
    with tempfile.TemporaryDirectory() as folder:
        waiting_table(Path(folder))
        shapes_table(Path(folder), main_table(Path(folder), peer and peer.resolve()))
        memory_table(Path(folder))
        checking_table(Path(folder))
        if chromium := shutil.which("chromium"):
            player_table(Path(folder), chromium)


if __name__ == "__main__":
    main()
