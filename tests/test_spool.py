"""Rows come back from the temporary file as they went in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.trace.rows import ROW, Chunk
from harness.trace.spool import RowSpool

# Few values, so that rows often repeat or continue the one before, even past the largest cell.
WORDS = st.sampled_from([0, 1, 2, -1, -(2**31), 2**31 - 1])
CHUNKS = st.tuples(st.lists(st.tuples(*[WORDS] * 5), min_size=1), st.lists(WORDS))


@given(st.lists(CHUNKS, max_size=5), st.integers(0, 8))
def test_any_rows_come_back_whole_however_many_stay_in_memory(chunks, in_memory):
    spool, kept = RowSpool(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.trace.spool._ROWS_IN_MEMORY", in_memory)
        for words, boxes in chunks:
            rows = np.array(words, np.int32).view(ROW).ravel()
            kept.append((rows.tobytes(), boxes, spool.length))
            spool.append(Chunk(rows, np.array(boxes, np.int32), spool.length))
    spool.wait()
    for _ in range(2):
        assert [(rows.tobytes(), boxes.tolist(), start) for rows, boxes, start in spool] == kept
