import contextlib

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import circpymc as cp
from circpymc.data.selection import select_rows

FRAME = pd.DataFrame({"n": [1, 2, 3, None], "the kind": ["a", "b", "a", "main"], "id": ["007", "7", "x", "x"]})


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("n > 1", [1, 2]),
        ("-1 < n <= 2", [0, 1]),
        ("n is None or `the kind` == 'B'", [1, 3]),
        ("not (n == 2) and the_kind not in ['main']", [0, 2]),
        ("id == '007'", [0]),
    ],
)
def test_conditions(where, rows):
    assert FRAME.index[select_rows(FRAME, where)].tolist() == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("open('made', 'w')", "cannot hold"),
        ("n == open('made', 'w')", "a column and a value"),
        ("n = 1", "cannot be read"),
        ("the_kind == main", "a column and a value"),
        ("the_kind != 'mian'", "Did you mean 'main'"),
        ("n > 5", "No row"),
        ("m > 1", "'m' is missing"),
        ("not " * 900 + "n > 1", "where"),
    ],
)
def test_nothing_is_run_and_mistakes_are_named(where, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cp.InputError, match=message):
        select_rows(FRAME, where)
    assert not list(tmp_path.iterdir())


@given(st.lists(st.sampled_from(["n", "id", "1", "'x'", "None", "[", "]", "(", ")", ",", "==", "<", "in", "not", "."])))
def test_any_words_give_rows_or_our_own_error(words):
    with contextlib.suppress(cp.InputError):
        assert select_rows(FRAME, " ".join(words)).shape == (4,)
