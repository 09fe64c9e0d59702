"""The isolated-effects paper's experiments: representations on SvT, and rising dimensions."""

import importlib.util

import numpy as np
import pandas as pd

import audit
from audit.text.lexicon import category_counts, load_lexicon
from audit.text.tokens import tokenise
from benchmarks import corpora
from benchmarks.parallel import markdown

COVARIATES = ["age", "sex", "country", "bmi", "start_HbA1c", "start_weight", "duration_days"]
CATEGORIES = "money banking business payment economics valuable work shopping giving gain".split()


def svt(data):
    frame = audit.read_table(data / "svt_reddit.csv.gz", "comment")

    def effect(**options):
        return audit.isolated_effect(
            frame, text="comment", treatment="drug_type", outcome="target_achieved", **options
        )

    settings = {
        "words (default)": {},
        "words, boosting": {"learner": "boosting", "repeats": 3},
        "words, IATE": {"target": "iate"},
        "auto": {"representation": "auto"},
        "svd": {"representation": "svd"},
        "the study's 7 covariates": {"representation": "none", "covariates": COVARIATES},
    }
    has_encoders = importlib.util.find_spec("sentence_transformers") is not None
    for name in [
        "empath",
        *["sentecon", "minilm", "mpnet", "roberta", "multilingual"] * has_encoders,
    ]:
        settings[name] = {"representation": name, "repeats": 5}
        settings[f"{name} + SVD"] = {"representation": name, "dimensions": 20}
    rows = []
    for name, options in settings.items():
        each = effect(**options)
        chosen = next(candidate for candidate in each.candidates if candidate.chosen)
        interval = "{:+.3f} to {:+.3f}".format(*each.ci) if each.conclusive else "no overlap"
        figures = (f"{each.sigma2:.3f}", f"{each.nu2:.1f}", f"{each.robustness_value:.3f}")
        rows.append((name, chosen.dimensions, f"{each.estimate:+.3f}", interval, *figures))
    header = [
        "Representation",
        "Dimensions",
        "Estimate",
        "95% interval",
        "σ²",
        "ν²",
        "Robustness value",
    ]
    print(markdown(pd.DataFrame(rows, columns=header)))
    for repeats in (1, None):
        estimates = [effect(seed=seed, repeats=repeats).estimate for seed in range(20)]
        print(
            f"20 seeds, repeats={repeats}: {min(estimates):+.3f} to {max(estimates):+.3f}, SD"
            f" {np.std(estimates):.3f}"
        )


def rising_dimensions(data, nltk):
    """Ten lexicon attributes of known effect. Each is estimated with ever more others fixed."""
    texts = corpora.load("reuters", data, nltk).text.drop_duplicates().tolist()
    lexicon = {name: load_lexicon("empath")[name] for name in CATEGORIES}
    has, effects = category_counts(tokenise(texts), lexicon) > 0, np.linspace(0.2, 1.1, 10)
    outcome = has @ effects + np.random.default_rng(0).normal(size=len(texts))
    frame = pd.DataFrame(has, columns=CATEGORIES).assign(text=texts, y=outcome)
    rows = []
    for dimensions in (0, 1, 3, 5, 7, 9):
        for number, name in enumerate(CATEGORIES):
            others = list(np.roll(CATEGORIES, -number)[1 : 1 + dimensions])
            each = audit.isolated_effect(
                frame,
                text="text",
                treatment=name,
                outcome="y",
                representation="none",
                covariates=others,
            )
            rows.append((dimensions, abs(each.estimate - effects[number]), each.sigma2, each.nu2))
    table = pd.DataFrame(rows, columns=["Dimensions", "Mean error", "σ²", "ν²"])
    print(markdown(table.groupby("Dimensions").mean().round(2).reset_index().astype(object)))


if __name__ == "__main__":
    args = corpora.parser(__doc__).parse_args()
    svt(args.data)
    rising_dimensions(args.data, args.nltk)
