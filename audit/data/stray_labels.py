"""Find labels that are probably typing errors or placeholders, and not classes."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence

from audit.core.errors import InputError, listing
from audit.data.classes import class_key

# A class is rare below this fraction of an even share of the rows: 11% with three classes.
MAX_RARE_SHARE = 1 / 3
# A label counts as a misspelling only of a class with this many times its rows.
MIN_MISSPELLING_RATIO = 10
# Shorter words that are one edit apart are often both real: `time` and `timer`, `Iran` and `Iraq`.
MIN_MISSPELLED_WORD_LENGTH = 5
# As in `neg` and `urg`. Shorter and longer prefixes are often real: `Go`, `Java`, `time`.
ABBREVIATION_LENGTH = 3
# What annotators write when they give no label, without spaces or punctuation.
_PLACEHOLDERS = {
    *("unsure", "notsure", "unclear", "uncertain", "undecided", "dontknow", "idk", "canttell"),
    *("skip", "skipped", "tbd", "todo", "unlabeled", "unlabelled"),
}
# Signs such as `+`, `-`, `#` and `*` are absent, since they distinguish `A+`, `A-`, `C#` and `A*`.
_SURROUNDING_PUNCTUATION = re.compile(r"""^["'`“‘«\s]+|["'`”’».,;:!?。、\s]+$""")
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])|[\u200b\ufeff]")
_WORD = re.compile(r"[^\W_]+")


def _strip_punctuation(name: str) -> str:
    half_width_key = unicodedata.normalize("NFKC", class_key(name))
    return _WORD_SEPARATOR.sub("", _SURROUNDING_PUNCTUATION.sub("", half_width_key))


def _is_one_edit_apart(first: str, second: str) -> bool:
    """Return whether one insertion, deletion, substitution or transposition joins the words."""
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    is_transposition = first[:2] == second[:2][::-1] and first[2:] == second[2:]
    return is_transposition or first[1:] in (second[1:], second) or first == second[1:]


def _is_misspelling(label: str, class_name: str) -> bool:
    """Return whether `label` abbreviates `class_name`, or differs by one edit in a long word."""
    label_words = _WORD.findall(class_key(label))
    class_words = _WORD.findall(class_key(class_name))
    if len(label_words) != len(class_words):
        return False
    differences = [pair for pair in zip(label_words, class_words, strict=True) if len({*pair}) > 1]
    if len(differences) != 1:
        return False
    [(word, class_word)] = differences
    # Numbers distinguish `tier1` from `tier2`, and a first letter `typical` from `atypical`.
    if not (word + class_word).isalpha() or word[0] != class_word[0]:
        return False
    if len(class_word) < MIN_MISSPELLED_WORD_LENGTH:
        return len(word) == len(class_word) and sorted(word) == sorted(class_word)
    is_abbreviation = len(label_words) == 1 and word == class_word[:ABBREVIATION_LENGTH]
    return is_abbreviation or _is_one_edit_apart(word, class_word)


def find_punctuation_variant(label: str, class_names: Collection[str]) -> str | None:
    """Return the class from which `label` differs only in punctuation, spacing or width, if any."""
    stripped_label = _strip_punctuation(label)
    variants = (name for name in class_names if _strip_punctuation(name) == stripped_label)
    return next(variants, None) if stripped_label else None


def find_misspelled_class(label: str, class_names: Collection[str]) -> str | None:
    """Return the class that `label` abbreviates or misspells, if any."""
    return next((name for name in class_names if _is_misspelling(label, name)), None)


def is_placeholder_word(label: str) -> bool:
    """Return whether `label` is a word such as `unsure`."""
    return "".join(_WORD.findall(class_key(label))) in _PLACEHOLDERS


def is_placeholder_sign(label: str, class_names: Collection[str]) -> bool:
    """Return whether `label` is only punctuation, such as `?`, beside classes that are words."""
    is_punctuation = all(unicodedata.category(character)[0] in "PZ" for character in label)
    return is_punctuation and 2 * sum(bool(_WORD.search(name)) for name in class_names) > len(
        class_names
    )


def _find_rare_classes(class_counts: Mapping[str, int]) -> list[str]:
    """Return the rare classes. With only two classes, the smaller one is not rare."""
    if len(class_counts) <= 2:
        return []
    max_count = MAX_RARE_SHARE * sum(class_counts.values()) / len(class_counts)
    return [name for name, count in class_counts.items() if count < max_count]


def describe_doubtful_classes(
    class_counts: Mapping[str, int], confirmed_names: Collection[str]
) -> list[str]:
    """Return a note that counts the rare and placeholder classes outside `confirmed_names`."""
    rare_names = _find_rare_classes(class_counts)
    doubtful_counts = {
        name: count
        for name, count in class_counts.items()
        if name not in confirmed_names
        and (
            name in rare_names
            or is_placeholder_word(name)
            or is_placeholder_sign(name, class_counts)
        )
    }
    if not doubtful_counts:
        return []
    return [
        f"These labels count as classes, although no prediction or reference has them: "
        f"{format_class_counts(doubtful_counts)}. If one is not a class, correct it or list it in "
        "missing_labels (--missing-labels)."
    ]


def format_class_counts(class_counts: Mapping[str, int], max_count: int = 8) -> str:
    """Format classes with their row counts, as in `'urg' (3 rows)`."""
    entries = [
        f"{listing([name])} ({count:,} {'row' if count == 1 else 'rows'})"
        for name, count in class_counts.items()
    ]
    more = f" and {len(entries) - max_count} more" if len(entries) > max_count else ""
    return ", ".join(entries[:max_count]) + more


def check_stray_labels(
    class_counts: Mapping[str, int],
    column_name: object,
    missing: Sequence[object] | None,
    known: Collection[str] = (),
    is_predicted: Callable[[str], bool | None] = lambda name: None,
) -> None:
    """Raise `InputError` if some class is probably a typing error or a placeholder.

    Parameters
    ----------
    class_counts
        The number of rows of each class.
    column_name
        The label column, for the error message.
    missing
        The option `missing_labels`. Once it is given, only punctuation variants are refused, and
        an empty list states that every label is a class.
    known
        The classes of a reference, which are never refused.
    is_predicted
        Tells whether the model has a class. Such a class is refused only as a punctuation variant.
    """
    if missing is not None and not missing:
        return
    names = sorted(
        class_counts, key=lambda name: (name not in known, -class_counts[name], len(name))
    )
    rare_names = _find_rare_classes(class_counts)
    problems = []
    for index, name in enumerate(names):
        if name in known:
            continue
        intended_class = find_punctuation_variant(name, names[:index])
        if not intended_class:
            min_count = MIN_MISSPELLING_RATIO * class_counts[name]
            common_names = [other for other in names[:index] if class_counts[other] >= min_count]
            intended_class = find_misspelled_class(name, common_names)
            is_placeholder = is_placeholder_sign(name, names) or (
                name in rare_names and is_placeholder_word(name)
            )
            if missing or not (intended_class or is_placeholder) or is_predicted(name):
                continue
        hint = f"resembles {listing([intended_class])}" if intended_class else "is a placeholder"
        problems.append(f"{format_class_counts({name: class_counts[name]})} {hint}")
    if problems:
        raise InputError(
            f"Column {column_name!r} has labels that are probably not classes: "
            f"{'; '.join(problems)}. Correct them, or list them in missing_labels "
            "(--missing-labels) to treat their rows as unlabelled. If they are classes, set "
            "missing_labels=[] (--missing-labels=)."
        )
