import pandas as pd
import pytest

import audit
from audit.data.classes import Classes


def test_classes_match_whatever_their_type_or_spelling():
    assert list(
        Classes.of(pd.Series([0, 1])).encode(
            pd.Series([1.0, "1", " 0 ", True, "FALSE", None], dtype=object), "x"
        )
    ) == [1, 1, 0, 1, 0, -1]
    assert Classes.of(pd.Series(["Spam", "spam ", "spam", "ham", "spam"])).names == ("ham", "spam")
    assert Classes.of(pd.Series([10, 2])).names == Classes.of(pd.Series(["2", "10"])).names[::-1]
    with pytest.raises(audit.InputError, match="'eggs'"):
        Classes(("ham", "spam")).encode(pd.Series(["ham", "eggs"]), "predictions")
