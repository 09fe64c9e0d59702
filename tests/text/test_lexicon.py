from pathlib import Path

import pytest

import audit
from audit.text.lexicon import load_lexicon


def load(categories, entries, newline="\r\n"):
    Path("a.dic").write_text("\n".join(["%", *categories, "%", *entries]), newline=newline)
    return load_lexicon("a.dic")


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_category_names_keep_their_spaces_and_lose_their_descriptions(newline):
    categories = ["01\tSocial praise", "2\tSocial blame", "\t3\tmoney (Money and prices)"]
    assert load(categories, ["thank*\t1", "your fault\t02", "refund 3"], newline) == {
        "Social praise": ["thank*"],
        "Social blame": ["your fault"],
        "money": ["refund"],
    }


def test_rules_about_neighbouring_words_are_skipped_and_counted():
    entries = [
        "like\t(02 3)1/2\t(02 3)3\t4",
        "kind <of>3/1 <of>2",
        "sort\t<of>3",
        "(to) like\t1",
        "(:\t1",
    ]
    with pytest.warns(UserWarning, match="neighbouring words: 4"):
        lexicon = load(["1\tjoy", "2\tfiller", "3\thedge", "4\ttime"], entries)
    assert lexicon == {"joy": ["kind", "(:"], "filler": ["like"], "hedge": [], "time": ["like"]}


def test_two_categories_of_one_name_are_refused():
    with pytest.raises(audit.InputError, match="twice"):
        load(["1\tjoy", "2\tjoy"], ["glad\t1"])
