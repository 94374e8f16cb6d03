"""What `check` or `accept` found, as text, Markdown and JUnit XML."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from harness import wording
from harness.errors import HarnessError
from harness.gate.baselines import FORMAT, Baseline
from harness.gate.causes import Cause
from harness.gate.changes import Change
from harness.reports.table import Table

BaselineStatus = Literal[
    "same", "allowed", "changed", "missing", "orphaned", "failed", "written", "removed"
]

_SHOWN, _MOST_MOVED = 6, 5
_MEANINGS = {
    "same": "matches its baseline",
    "allowed": "changed within what is allowed",
    "changed": "differs from its baseline",
    "missing": "has no baseline",
    "orphaned": "has a baseline, and no longer exists",
    "failed": "failed",
    "written": "has a new baseline",
    "removed": "no longer exists, and its baseline is removed",
}


@dataclass
class BaselineResult:
    """What came of one baseline."""

    title: str
    path: Path
    status: BaselineStatus
    changes: list[Change] = field(default_factory=list)
    error: HarnessError | None = None
    remark: str = ""
    old: Baseline | None = field(default=None, repr=False)
    new: Baseline | None = field(default=None, repr=False)
    causes: list[Cause] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    """The new name of each Func or input. The changes are told in the new names."""
    diagnosis: str = ""
    """The first that the code now has at the real size."""

    @property
    def differs(self) -> bool:
        return bool(self.causes or self.renames)

    @property
    def renamings(self) -> list[str]:
        return [f"{was} is now called {now}." for was, now in self.renames.items()]

    @property
    def sentences(self) -> list[str]:
        """What was renamed, and the evidence for each cause."""
        return [*self.renamings, *(each for cause in self.causes for each in cause.sentences)]

    @property
    def lines(self) -> list[str]:
        """The same under the heading of each cause, with the definitions that changed."""
        lines = self.renamings
        for cause in self.causes:
            lines += [cause.heading, *(f"  {each}" for each in cause.definitions + cause.sentences)]
        return lines

    def fail(self, error: HarnessError) -> BaselineResult:
        self.status, self.error = "failed", error
        return self

    @property
    def passed(self) -> bool:
        return self.status not in ("changed", "missing", "orphaned", "failed")

    @property
    def headline(self) -> str:
        detail = f": {self.error}" if self.error else f" ({self.path})."
        return f"{self.title} {_MEANINGS[self.status]}{detail} {self.remark}".rstrip()

    @property
    def table(self) -> Table:
        return _table(self.changes)

    def __str__(self) -> str:
        moves = (
            f"  {of} {what}: {old} -> {new} ({verdict})"
            for of, what, old, new, verdict in (c.cells for c in self.changes)
        )
        return "\n".join([self.headline, *(f"  {each}" for each in self.lines), *moves])

    def markdown(self) -> str:
        """What a reviewer must see, with the rest folded away."""
        text = wording.markdown_text
        headline, *details = wording.printable(self.headline).split("\n")
        # Such as a compiler's, whose marks point into the line above.
        parts = [f"### {text(self.title)}", text(headline), _code(details)]
        parts.append(_bullets(self.renamings))
        for cause in self.causes:
            parts += [f"**{cause.heading}**", _code(cause.definitions[:_SHOWN], "diff")]
            parts.append(_bullets(cause.sentences[:_SHOWN]))
            rest = [*cause.definitions[_SHOWN:], *cause.sentences[_SHOWN:]]
            parts.append(_folded(wording.plural(len(rest), "more line"), _bullets(rest)))
        most = _moved_most(self.changes)
        parts.append(_table(most).markdown() if most else "")
        if self.diagnosis and self.causes:
            parts.append(f"**Diagnosis.** {text(self.diagnosis)}")
        if len(self.changes) > len(most):
            summary = f"All {wording.plural(len(self.changes), 'change')} in figures and results"
            parts.append(_folded(summary, self.table.markdown()))
        return "\n\n".join(part.rstrip() for part in parts if part)


def _moved_most(changes: list[Change]) -> list[Change]:
    """At the real size. A Func's figure and the total often tell one story, as do the targets."""
    most: list[Change] = []
    for change in sorted((c for c in changes if c.at and c.move), key=lambda each: -each.move):
        alike = [each for each in most if each.figure == change.figure]
        if not any(each.subject == change.subject or each.move == change.move for each in alike):
            most.append(change)
    return most[:_MOST_MOVED]


def _table(changes: list[Change]) -> Table:
    header = ["of", "figure", "old", "new", "verdict"]
    return Table.of_rows(header, (change.cells for change in changes), words=2)


def _bullets(sentences: list[str]) -> str:
    return "\n".join(f"- {wording.markdown_text(each)}" for each in sentences)


def _code(lines: list[str], language: str = "") -> str:
    return wording.fenced(wording.printable("\n".join(lines)), language) if lines else ""


def _folded(summary: str, text: str) -> str:
    return text and f"<details><summary>{summary}</summary>\n\n{text.rstrip()}\n\n</details>"


@dataclass
class Verdicts:
    findings: list[BaselineResult]
    accept_command: str

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.findings)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def exit_code(self) -> int:
        errors = [finding.error.exit_code for finding in self.findings if finding.error]
        return max(errors, default=int(not self.passed))

    @property
    def notable(self) -> list[BaselineResult]:
        return [finding for finding in self.findings if finding.status != "same"]

    @property
    def conclusion(self) -> list[str]:
        counts = Counter(finding.status for finding in self.findings)
        tally = ", ".join(f"{number} {status}" for status, number in counts.items())
        lines = [f"{wording.plural(len(self.findings), 'baseline')}: {tally}."]
        checked = (each.old for each in self.findings if each.status in ("same", "allowed"))
        command = self.accept_command
        if counts.keys() & {"changed", "missing", "orphaned"}:
            lines.append(f"If this is what you meant, run: {command}")
        elif any(old and old.format < FORMAT for old in checked):
            lines.append(f"Some baselines have an older format. To guard more, run: {command}")
        return lines

    def __str__(self) -> str:
        return "\n".join([*map(str, self.notable), *self.conclusion])

    def markdown(self) -> str:
        failures_first = sorted(self.notable, key=lambda each: each.passed)
        first, *others = [each.markdown() for each in failures_first] or [""]
        parts = [
            f"## halide-viz check {'passed' if self.passed else 'failed'}",
            *map(wording.markdown_text, self.conclusion),
            first,
            _folded(wording.plural(len(others), "more baseline"), "\n\n".join(others)),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def junit(self) -> bytes:
        errors = sum(finding.status == "failed" for finding in self.findings)
        failures = sum(not finding.passed for finding in self.findings) - errors
        numbers = {"tests": len(self.findings), "failures": failures, "errors": errors}
        counts = {name: str(number) for name, number in numbers.items()}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name="halide-viz check")
        titles = Counter(finding.title for finding in self.findings)
        for finding in self.findings:
            pipeline, _, schedule = wording.printable(finding.title).partition(" / ")
            if titles[finding.title] > 1:  # A CI service may show only one case of each name.
                pipeline = wording.printable(finding.path.parent.as_posix())
            name = schedule or pipeline
            case = ElementTree.SubElement(suite, "testcase", classname=pipeline, name=name)
            if not finding.passed:
                tag = "error" if finding.status == "failed" else "failure"
                message = wording.printable(finding.headline)
                element = ElementTree.SubElement(case, tag, message=message)
                element.text = wording.printable("\n".join([str(finding), *self.conclusion[1:]]))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
