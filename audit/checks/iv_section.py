"""The IV pattern as a section of a report."""

from collections.abc import Mapping, Sequence

import numpy as np

from audit.checks.wording import in_whole_points
from audit.core.section import Section, Table
from audit.effects.pattern import Pattern, TopicEffects
from audit.stats.estimate import PointEstimate

_CLASSES = 4
TITLE = "As topics shift with time (the IV pattern)"


def _cell(effects: TopicEffects, topic: int) -> str:
    if abs(effects.estimate[topic]) > 1:
        return "out of range"
    return in_whole_points(
        PointEstimate(effects.estimate[topic], effects.se[topic], effects.intervals[topic])
    )


def pattern_section(
    pattern: Pattern,
    topics: Sequence[str],
    classes: Sequence[str],
    others: Mapping[str, list[TopicEffects]],
) -> Section:
    seen, table = pattern.instrumentation, None
    paragraphs = [
        "The date shifts what people write about, as an experiment would; statisticians call it an "
        "instrumental variable (IV). Where a topic grows, the labels and a sound model should move "
        f"alike. This rests on {seen.rows:,} dated rows in {len(seen.period_starts)} periods.",
        *pattern.caveats,
    ]
    if seen.is_strong and seen.joint_strength:
        sizes = [-np.abs(own.estimate).max() for own in pattern.effects]
        shown = np.sort(np.argsort(sizes, kind="stable")[:_CLASSES])
        which = f" for the {_CLASSES} classes that topics move most" if sizes[_CLASSES:] else ""
        paragraphs.append(
            f"The table says{which} how many points likelier a class is in a text wholly on one "
            "topic than in an even mix, judged from those shifts alone (95% intervals). The date "
            f"moves the topics clearly enough for that: F is {seen.joint_strength.f:.0f}, and 10 "
            "is needed."
        )
        sides = {name: side for name, side in {"Labels": pattern.effects, **others}.items() if side}
        rows = [
            [topic, classes[code], *(_cell(side[code], number) for side in sides.values())]
            for code in shown
            for number, topic in enumerate(topics)
        ]
        table = Table(["Topic", "Class", *sides], rows)
    return Section(TITLE, paragraphs, table, is_detail=True, figure="topics_over_time")
