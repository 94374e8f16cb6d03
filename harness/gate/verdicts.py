"""What `check` or `accept` found, as text, Markdown and JUnit XML."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from harness import wording
from harness.errors import HarnessError
from harness.gate.baselines import Baseline
from harness.gate.changes import Change, result_sentences
from harness.gate.reshaping import Reshaping
from harness.reports.table import Table

BaselineStatus = Literal[
    "same", "allowed", "changed", "missing", "orphaned", "failed", "written", "removed"
]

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
    reshapings: list[Reshaping] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    """The new name of each Func or input. The changes are told in the new names."""

    @property
    def differs(self) -> bool:
        return bool(self.changes or self.reshapings or self.renames)

    @property
    def sentences(self) -> list[str]:
        """How the code changed, in the schedule's terms, and which results did."""
        causes = [*(each.sentence for each in self.reshapings), *result_sentences(self.changes)]
        only_figures = self.changes and not any(each.is_inexcusable for each in self.changes)
        if only_figures and not causes and self.old and self.old.shape:
            causes = ["The schedule is the same, so look for a changed definition or parameter."]
        return [*(self._renaming(was, now) for was, now in self.renames.items()), *causes]

    def _renaming(self, was: str, now: str) -> str:
        facts = self.new.shape.schedule.get(now, {}) if self.new and self.new.shape else {}
        if "computed" not in facts and any(result_sentences(self.changes)):
            return f"The input {was} is now called {now}, which gives it other sample values."
        return f"{was} is now called {now}."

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
        header = ["of", "figure", "old", "new", "verdict"]
        return Table.of_rows(header, (change.cells for change in self.changes), words=2)

    def __str__(self) -> str:
        moves = (
            f"  {of} {what}: {old} -> {new} ({verdict})"
            for of, what, old, new, verdict in (c.cells for c in self.changes)
        )
        return "\n".join([self.headline, *(f"  {each}" for each in self.sentences), *moves])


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
        if counts.keys() & {"changed", "missing", "orphaned"}:
            lines.append(f"If this is what you meant, run: {self.accept_command}")
        return lines

    def __str__(self) -> str:
        return "\n".join([*map(str, self.notable), *self.conclusion])

    def markdown(self) -> str:
        text = wording.markdown_text
        parts = [
            f"## halide-viz check {'passed' if self.passed else 'failed'}",
            *map(text, self.conclusion),
        ]
        for finding in self.notable:
            headline, *details = wording.printable(finding.headline).split("\n")
            parts += [f"### {text(finding.title)}", text(headline)]
            if details:  # Such as a compiler's, whose marks point into the line above.
                parts.append("\n".join(f"    {line}" for line in details))
            if finding.sentences:
                parts.append("\n".join(f"- {text(each)}" for each in finding.sentences))
            if finding.changes:
                parts.append(finding.table.markdown().rstrip())
        return "\n\n".join(parts) + "\n"

    def junit(self) -> bytes:
        errors = sum(finding.status == "failed" for finding in self.findings)
        failures = sum(not finding.passed for finding in self.findings) - errors
        counts = {
            "tests": str(len(self.findings)),
            "failures": str(failures),
            "errors": str(errors),
        }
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
                element = ElementTree.SubElement(
                    case, tag, message=wording.printable(finding.headline)
                )
                element.text = wording.printable("\n".join([str(finding), *self.conclusion[1:]]))
        ElementTree.indent(root)
        return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
