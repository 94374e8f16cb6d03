"""One table in each of its forms, with names that each form would otherwise act on."""

from harness.analysis.figure_table import FIGURES
from harness.reports.table import Column, Table

TABLE = Table(
    [
        Column("schedule", ["=a|b", "<漢>\x1b"]),
        Column("loads", ["1,200", "–"], [1200, None], "all_loads", best=[0]),
        Column("tasks", ["4", "16"], [4, 16]),
    ]
)


def test_text_lines_up_and_goes_on_in_another_part_where_it_is_too_wide():
    assert TABLE.text(24) == [
        ["schedule   loads  tasks", "=a|b      *1,200      4", "<漢>\\x1b       –     16"]
    ]
    assert [part[0] for part in TABLE.text(22)] == ["schedule   loads", "schedule  tasks"]


def test_markdown_html_and_csv_keep_names_as_text():
    assert TABLE.markdown().splitlines()[1:3] == [
        "| --- | ---: | ---: |",
        "| =a\\|b | **1,200** | 4 |",
    ]
    assert "&lt;漢&gt;" in TABLE.html()
    assert '<td data-value="1200.0"><strong title="Best">1,200</strong></td>' in TABLE.html()
    assert TABLE.csv() == "schedule,all_loads,tasks\n'=a|b,1200,4\n<漢>\\x1b,,16\n"


def test_a_column_of_dashes_and_zeros_is_left_out_but_not_one_that_says_why():
    empty = Column("memory", ["0 B", "–"], [0, None])
    failures = Column("result", ["DIFFERS", "failed"], [False, None])
    filled = Table([*TABLE.columns, empty, failures]).filled()
    assert filled.header == ["schedule", "loads", "tasks", "result"]
    assert filled.fitted(22).header == ["schedule", "loads"]


def test_no_row_wins_where_only_a_barred_one_differs():
    stores = FIGURES["stores"]
    assert stores.best_of([5, 5, 9], barred={2}) == []
    assert stores.best_of([5, 9], barred={1}) == stores.best_of([5, 6, 1], barred={2}) == [0]
