"""What a reader should know about an audit's data. Notes never change a verdict."""

from audit.checks.protocol import Context
from audit.data.dataset import Dataset


def notes_on(data: Dataset, context: Context) -> list[str]:
    notes, reference = [], context.reference
    if reference and (shared := reference.shared_texts(data.corpus.digests)) > 0.3:
        notes.append(
            f"About {shared:.0%} of these texts are in the reference's data. If the model was "
            "trained on that data, what it memorised can hide a fault: audit held-out rows."
        )
    if reference and (new := sorted(set(context.classes.names) - set(reference.classes))):
        notes.append(f"The reference has no class {', '.join(f'`{name}`' for name in new)}.")
    calibration = context.model and context.model.calibration
    if calibration and not 0.5 < calibration.sharpness < 2:
        notes.append(
            f"The model's log-odds were multiplied by {calibration.sharpness:.2f} to put them "
            "on the labels' scale. Its effects are given on that scale."
        )
    if context.model and context.has_threshold and not context.model.is_multilabel:
        limits = zip(context.classes.names, context.model.limits, strict=True)
        notes += [
            f"`{name}` is served from a probability of {own:g}." for name, own in limits if own > 0
        ]
    return notes
