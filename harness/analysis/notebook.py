"""A run's figures and diagnoses, as a notebook shows them."""

from __future__ import annotations

import jinja2

from harness.analysis.figure_table import FIGURES
from harness.analysis.figures import Figures

_COLUMNS = (
    *("stores", "calls", "loads", "points", "recomputed", "storage", "peak_bytes"),
    *("cache_misses", "vector_share", "parallel_tasks"),
)

_PAGE = """
<table>
<caption style="text-align: left"><b>{{ figures.title }}</b>, {{ size.text(figures) }}</caption>
<tr><th>Func</th>{% for column in columns %}<th>{{ column.label }}</th>{% endfor %}</tr>
{% for name, row in rows %}
<tr><th>{{ name }}</th>{% for column in columns %}<td>{{ column.text(row) }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% for gap in figures.incomplete_because %}<p>Incomplete. {{ gap }}</p>{% endfor %}
{% for remark in figures.remarks %}<p>{{ remark }}</p>{% endfor %}
{% for each in figures.diagnoses %}
<p>{{ each.text }} Try <code>{{ each.suggestion }}</code>
{%- if each.line %} at {{ each.line }}{% endif %}.</p>
{% endfor %}
"""


def as_html(figures: Figures) -> str:
    rows = [*figures.funcs.items(), ("total", figures)]
    columns = [FIGURES[key] for key in _COLUMNS]
    page: jinja2.Template = jinja2.Template(_PAGE, autoescape=True, trim_blocks=True)
    return page.render(figures=figures, rows=rows, columns=columns, size=FIGURES["size"])
