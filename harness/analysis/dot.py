"""Writes a run's dataflow as a Graphviz graph."""

from __future__ import annotations

from harness import wording
from harness.analysis.figures import Figures


def to_dot(figures: Figures) -> str:
    numbers = {name: number for number, name in enumerate(figures.funcs)}
    lines = [
        f"digraph {_quote(figures.title)} {{",
        "  rankdir=LR;",
        '  node [shape=box, fontname="sans"];',
    ]
    for name, own in figures.funcs.items():
        if own.inlined:
            detail, style = f"inlined, {wording.count(own.calls)} calls", "dashed"
        elif own.role == "input":
            detail, style = "input", "rounded"
        else:
            detail, style = f"{wording.count(own.stores)} stores", "solid"
        lines.append(f"  n{numbers[name]} [label={_quote(name, detail)}, style={style}];")
    for edge in figures.dataflow or []:
        label = (
            "" if edge.loads is None else f" [label={_quote(wording.plural(edge.loads, 'load'))}]"
        )
        lines.append(f"  n{numbers[edge.producer]} -> n{numbers[edge.consumer]}{label};")
    return "\n".join([*lines, "}\n"])


def _quote(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " "})
    return '"' + "\\n".join(wording.printable(line).translate(escapes) for line in lines) + '"'
