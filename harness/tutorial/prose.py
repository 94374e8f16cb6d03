"""Markdown and code as HTML, with nothing in them that a browser would run."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import ClassVar

import pygments
from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer, RegexLexer, bygroups
from pygments.lexers import TextLexer, get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Text
from pygments.util import ClassNotFound

_CODE_SPAN_OR_TAG = re.compile(
    r"\\.|(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)|<https?://[^\s<>]*>|(?P<tag><)(?=[A-Za-z/!?])", re.S
)


class _LoopNestLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r"^( *)(produce|consume|store)( .*)", bygroups(Text, Keyword, Name.Function)),
            (r"^( *)(for)\b", bygroups(Text, Keyword)),
            (r"^( *)(parallel|vectorized|unrolled|gpu_\w+)\b", bygroups(Text, Name.Decorator)),
            (r"\(\.\.\.\) = \.\.\.", Comment),
            (r"-?\b\d+\b", Number),
            (r"\w+|.|\n", Text),
        ]
    }


def _lexer(language: str) -> Lexer:
    lexer: Lexer = _LoopNestLexer() if language == "halide-loops" else TextLexer()
    with suppress(ClassNotFound):
        lexer = get_lexer_by_name(language)
    return lexer


def highlighted(code: str, language: str) -> Markup:
    spans = pygments.highlight(code, _lexer(language), HtmlFormatter(nowrap=True))
    return Markup(spans.rstrip("\n"))


_MARKDOWN = MarkdownIt(
    "commonmark",
    {"html": False, "highlight": lambda code, language, _: str(highlighted(code, language))},
).enable(["table", "strikethrough"])


def as_html(markdown: str) -> Markup:
    return Markup(_MARKDOWN.render(markdown))


def summary(markdown: str) -> str:
    """The first paragraph as plain text."""
    tokens = _MARKDOWN.parse(markdown)
    first = next((at for at, each in enumerate(tokens) if each.type == "paragraph_open"), None)
    words = [] if first is None else tokens[first + 1].children or []
    return "".join(" " if each.type.endswith("break") else each.content for each in words)


def tamed(docstring: str) -> str:
    """Markdown that keeps to its own section of a page, also in a wiki that allows raw HTML."""
    lines = docstring.strip().split("\n")
    for token in reversed(_MARKDOWN.parse(docstring.strip())):
        start, end = token.map or (0, 0)
        if token.type == "inline":
            text = "\n".join(lines[start:end])
            text = _CODE_SPAN_OR_TAG.sub(lambda found: "&lt;" if found["tag"] else found[0], text)
            lines[start:end] = text.split("\n")
        elif token.type == "heading_open":
            lines[start] = re.sub(r"^#{1,2}(?= )", "###", lines[start])
        elif token.type == "fence" and token.level == 0:
            closed = end - start > 1 and lines[end - 1].strip().startswith(token.markup)
            lines[end:end] = [] if closed else [token.markup]
    return "\n".join(lines)
