"""What a lesson shows of a pipeline's file, and which part of the file each schedule rests on."""

from __future__ import annotations

import ast
import tokenize
from collections.abc import Iterable

from harness.cpp import declaring
from harness.files import digest
from harness.spec.declare import Code
from harness.spec.origin import PipelineInfo

_Definition = ast.FunctionDef | ast.ClassDef


class PipelineSource:
    def __init__(self, info: PipelineInfo) -> None:
        path, text = info.origin.path, ""
        if path and path.suffix == ".py":
            with tokenize.open(path) as stream:
                text = stream.read()
        self.info, self._lines, self._body = info, text.split("\n"), ast.parse(text).body
        self._schedules = [node for each in info.variants if (node := self._find(each.code))]
        self.language = "cpp" if info.code.file.endswith(declaring.SUFFIXES) else "python"
        whole = path.read_bytes() if path and not text else info.origin.pickled
        self.fingerprint = digest(self._common(), whole or b"", repr(info.origin.library or ""))
        """Changes with everything in the file but the schedules."""

    def schedule(self, name: str) -> str:
        """Its source, which an autoscheduler does not have."""
        variants = (each for each in self.info.variants if each.name == name)
        return next((each.code.source.rstrip() for each in variants), "")

    @property
    def algorithm(self) -> str:
        """The source, after that of the constants and helpers that it and its schedules use."""
        if not (algorithm := self._find(self.info.code)):
            return self.info.code.source.rstrip()
        users = [algorithm, *self._schedules]
        helpers = [node for node in self._body if node not in users]
        shown: list[ast.stmt] = []
        wanted = _names_in(each for node in users for each in node.body)
        while found := [node for node in helpers if node not in shown and _binds(node) & wanted]:
            shown += found
            wanted |= _names_in(found)
        text = ""
        for node in sorted(shown, key=lambda node: node.lineno):
            lines = "\n".join(self._lines[at] for at in _span(node))
            text += f"\n{lines}\n\n" if isinstance(node, _Definition) else f"{lines}\n"
        return f"{text.strip()}\n\n{self._bare(algorithm)}".lstrip()

    def _find(self, code: Code) -> _Definition | None:
        """None for code from another file, or from inside a function or a loop."""
        definitions = (node for node in self._body if isinstance(node, _Definition))
        here = (node for node in definitions if code.line - 1 in _span(node))
        found = next(here, None) if code.file == str(self.info.origin.path) else None
        return found if found and code.line <= found.lineno else None

    def _common(self) -> str:
        """The file without its schedules, except for those that another one calls."""
        used = _names_in(self._body)
        dropped = {at for node in self._schedules if node.name not in used for at in _span(node)}
        return "\n".join(text for at, text in enumerate(self._lines) if text and at not in dropped)

    def _bare(self, node: _Definition) -> str:
        """Without the docstring, which the lesson has as prose, or a function's decorator."""
        doc = _span(node.body[0]) if ast.get_docstring(node) and len(node.body) > 1 else range(0)
        is_generator = isinstance(node, ast.ClassDef)  # Only its decorator makes it one.
        lines = (at for at in _span(node) if is_generator or at >= node.lineno - 1)
        return "\n".join(self._lines[at] for at in lines if at not in doc or at < node.lineno)


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _span(node: ast.stmt) -> range:
    """Line numbers from 0, with the decorators."""
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
    return range(first - 1, node.end_lineno or first)


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, _Definition):
        return {node.name}
    if isinstance(node, ast.AnnAssign):
        return _names_in([node.target])
    return _names_in(node.targets) if isinstance(node, ast.Assign) else set()
