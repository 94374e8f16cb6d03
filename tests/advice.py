"""Follows a diagnosis as a user would."""

import re

from harness.schedule.code import as_code


def followed(body, diagnosis):
    """A pipeline's body, less the calls that a diagnosis replaces, and with its suggestions."""
    for statement in diagnosis.replaces:
        func = re.match(r"\w+(\.update\(\d\))?", statement)[0]
        for call in re.findall(r"\.\w+\([^()]*\)", statement.removeprefix(func)):
            line = rf"(?m)(^\s*{re.escape(func)}(?!\w|\.update).*){re.escape(call)}"
            body, count = re.subn(line, r"\1", body)
            assert count == 1, f"{statement} is not in {body}"
    schedule, _, output = body.rpartition("return ")
    return "\n".join([schedule, *diagnosis.suggestions, f"return {output}"])


def rescheduled(body, run, diagnosis):
    """A body's definitions, with the whole schedule that a diagnosis's directives lead to."""
    *lines, output = body.splitlines()
    schedule = diagnosis.edit.applied_to(run.trace.note.directives)
    code = as_code(schedule, run.trace.names)
    return "\n".join([*(line for line in lines if "=" in line), code, output])
