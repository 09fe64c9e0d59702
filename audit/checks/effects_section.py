"""An audit's isolated effects as sections of a report."""

from audit.checks.wording import in_whole_points, span
from audit.core.section import Section, Table
from audit.effects.comparison import EffectComparison, shown_effects
from audit.effects.yardstick import Yardstick


def effects_section(effects: list[EffectComparison], sides: tuple[str, str]) -> Section:
    if not effects:
        return Section("Isolated effects")
    rows = [
        [
            effect.attribute + (", plain difference" if effect.is_plain else ""),
            effect.verdict,
            effect.class_name,
            *map(in_whole_points, effect.deciding),
            span(effect.band),
            f"{effect.model.robustness_value:.2f}",
            f"{effect.overlap.effective_rows:,.0f}{' (fragile)' if effect.overlap.is_thin else ''}",
        ]
        for effect in shown_effects(effects)
    ]
    header = ["Attribute", "Result", "Class", *sides, "Tolerated", "Robustness", "Comparable rows"]
    paragraphs = [
        "How many points a topic or attribute adds to a class's chance, with the rest of the text "
        "held fixed (95% intervals). A topic is a group of words that come together; see Topics.",
        "Comparable rows are the texts without it that are otherwise like those with it. "
        "Robustness "
        "is how much missed language it would take to explain the effect away: near 0, hardly any.",
    ]
    return Section(
        "Isolated effects", paragraphs, Table(header, rows), is_detail=True, figure="effects"
    )


def sensitivity_section(top: EffectComparison, yardstick: Yardstick) -> Section:
    sentence = yardstick.sentence(top.model.estimate, f"{100 * min(yardstick.shift, 1):.1f} points")
    lead = (
        f"The model's largest isolated effect is that of {top.attribute} on `{top.class_name}`: "
        f"{in_whole_points(top.model)} points. {sentence} This does not affect the verdict."
    )
    return Section("Could missed language explain it?", [lead], is_detail=True, figure="contour")
