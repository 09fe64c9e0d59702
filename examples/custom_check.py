"""A check of your own: is the model much less accurate on questions than on other texts?"""

from dataclasses import dataclass

import numpy as np

import audit


@dataclass(frozen=True)
class Questions(audit.Check):
    name = "questions"
    needs = ("labels",)

    tolerance: float = 0.1

    def sums(self, rows):
        """Totals that add up over batches, so that the check also runs on Parquet and Spark."""
        asks = np.array(["?" in text for text in rows.texts.written])
        kinds, right = np.column_stack([asks, ~asks]), rows.served == rows.codes
        return {"texts": rows.sum(kinds), "right": rows.sum(kinds & right[:, None])}

    def judge(self, sums, sample, context):
        if sums["texts"].sum(axis=0).min() < 30:
            raise audit.Inconclusive("questions", "Too few texts ask one.", "Audit more rows.")
        accuracy = audit.Estimate.ratio(sums["right"], sums["texts"])
        drop = context.bound(accuracy[[1]] - accuracy[[0]], self.tolerance)
        summary = f"The model is {100 * drop.value:.0f} points less accurate on questions."
        finding = self.finding(drop.verdict, "questions", summary, "Train it on more of them.")
        cells = [f"{value:.0%}" for value in accuracy.value]
        return self.result(
            [] if drop.verdict == "aligned" else [finding],
            summary,
            metrics={"questions/drop": drop.value},
            sections=[
                audit.Section("Accuracy", table=audit.Table(["Questions", "Others"], [cells]))
            ],
        )


if __name__ == "__main__":
    world = audit.simulate(4000, confounding=0)
    asks = world.data.index % 5 == 0
    data = world.data.assign(text=world.data.text.mask(asks, world.data.text + "?"))
    chances = np.where(asks, 1 - world.probability, world.probability)
    options = {"text": "text", "label": "label", "checks": [Questions()]}
    print(audit.to_text(audit.audit_model(data, predictions=chances, **options)))
