"""Shortcuts in synthetic rows: is a cue, or a topic, tied to a class as it is not in real ones?"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from audit.checks.protocol import Check, Context, Request, culprits
from audit.checks.ties import Ties, real_presence
from audit.core.arrays import Array
from audit.core.verdict import CheckResult, Finding, Verdict
from audit.data.sources import Totals
from audit.stats.estimate import z_value
from audit.text.cue_table import CueTable
from audit.text.rows import Rows
from audit.text.stop_words import stop_words
from audit.text.tfidf import Tfidf, distinct_rows, factorise

FEWEST_MADE, FEWEST_REAL = 400, 100
"""With fewer texts, a tic in a fifth of one class could go unseen, so no set passes."""
_REQUESTS, _THEMES, _THEME_TEXTS, _THEME_WORDS = 8, (4, 8, 16), 4000, 5


def unseen(sample: Rows, real: Rows) -> Array:
    """Which of the sample's cues no real text has."""
    return np.asarray(real_presence(sample, real).getnnz(axis=0) == 0)


class MadeShortcuts(Check):
    name = "shortcuts"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        table, real, ties = CueTable.of(sample), context.real, Ties.of_cues(sample, context.real)
        z = z_value(context.conviction_alpha / max(ties.made.size, 1))
        is_guilty = ties.shortcuts(
            z, z, unseen(sample, real.choice.real if real.choice else real.rows)
        )
        is_guilty &= table.effects_on(sample) > context.options.min_shortcut / 2
        sizes = (ties.made - ties.warranted) * np.sqrt(table.texts)[:, None]
        sizes *= np.array([cue.preference for cue in table.cues])[:, None]
        pairs = sorted(zip(*np.nonzero(is_guilty), strict=True), key=lambda pair: -sizes[pair])
        pairs = [pairs[n] for n in table.distinct([cue for cue, _ in pairs], len(pairs))]
        findings = [self._finding(cue, n, sizes[cue, n], ties, sample) for cue, n in pairs]
        for side, rows, fewest in (
            ("synthetic", sample, FEWEST_MADE),
            ("real", real.rows, FEWEST_REAL),
        ):
            if (texts := np.sum(rows.positions[rows.distinct] >= 0)) < fewest:
                sentence = f"{texts:,} different {side} texts are too few to search for shortcuts."
                advice = f"At least {fewest:,} are needed."
                findings.append(
                    self.finding(
                        Verdict.INCONCLUSIVE, "all words", sentence, advice, rows_needed=fewest
                    )
                )
        summary = (
            f"{len(pairs) or 'None'} found among {len(table.cues):,} words, phrases and styles."
        )
        requests = [_request(cue, toward, sample) for cue, toward in pairs[:_REQUESTS]]
        return self.result(findings, summary, details={"requests": requests})

    def _finding(self, cue: int, toward: int, size: float, ties: Ties, sample: Rows) -> Finding:
        table, name = CueTable.of(sample), sample.classes.names[toward]
        having, texts = table.texts_with(cue), round(ties.real_texts[cue, 0])
        seen = (
            f"{ties.real[cue, toward]:,.0f} of the {texts:,} real texts with it are `{name}`"
            if texts
            else "No real text has it"
        )
        sentence = (
            f"With {table.cues[cue].description}, {ties.made[cue, toward]:.0%} of {len(having):,} "
            f"synthetic texts are `{name}`, against {ties.prior[toward]:.0%} of all texts. {seen}. "
            "A model would learn it as a shortcut."
        )
        advice = f"Curate the set, or tell the generator not to lean on it for `{name}`."
        rows = culprits(sample, having[sample.codes[having] == toward])
        return self.finding(
            Verdict.MISALIGNED, table.cues[cue].label, sentence, advice, size=size, rows=rows
        )


def _request(number: int, toward: int, sample: Rows) -> Request:
    """The rows that would make the cue as common in every class as in this one."""
    table, names, rows = CueTable.of(sample), sample.classes.names, sample.labels.sum(axis=0)
    cue, having = table.cues[number], sample.labels[table.texts_with(number)].sum(axis=0)
    lacking = (having[toward] / rows[toward] * rows - having).round()
    advice = f"Use {cue.description} in every class or in none; now it marks `{names[toward]}`."
    if cue.is_private:
        return Request(advice)
    wanted = {name: int(count) for name, count in zip(names, lacking, strict=True) if count > 0}
    return Request(advice, wanted, f"Write it with {cue.description}, and keep its class.")


class ReversedTopics(Check):
    """The themes come from the synthetic texts, since a few hundred real ones show none."""

    name = "topics"

    def judge(self, sums: Totals, sample: Rows, context: Context) -> CheckResult:
        tfidf, themes = _themes(sample, context.options.seed)
        if not themes:
            return CheckResult(self.name, Verdict.NOT_APPLICABLE, "The texts have too few words.")
        real = context.real
        if real.choice:
            # No row was chosen by its topic, and this check can only refuse, so all rows serve.
            real = replace(real, rows=real.choice.real)
        flags, theirs = (_leading(tfidf(rows.texts.tokens), themes) for rows in (sample, real.rows))
        ties, words = Ties.of(flags, theirs, sample, real), np.vstack(themes)
        z = np.abs(ties.gap_z) * ties.is_reversed
        findings = []
        if z.max() > z_value(context.conviction_alpha / (2 * z.size)):
            theme, toward = np.unravel_index(z.argmax(), z.shape)
            named = ", ".join(tfidf.words[n] for n in np.argsort(-words[theme])[:_THEME_WORDS])
            sentence = (
                f"On one subject ({named}), {ties.made[theme, toward]:.0%} of the synthetic texts "
                f"are `{context.classes.names[toward]}`, and {ties.real[theme, toward]:,.0f} of "
                f"the {ties.real_texts[theme, 0]:,.0f} real ones."
            )
            advice = "Check those rows' labels, and show the model real examples on that subject."
            rows = culprits(sample, flags[:, theme].nonzero()[0])
            findings.append(
                self.finding(Verdict.MISALIGNED, f"subject ({named})", sentence, advice, rows=rows)
            )
        return self.result(
            findings,
            f"The classes differ on {'some' if findings else 'none'} of {len(words)} subjects.",
        )


def _themes(sample: Rows, seed: int) -> tuple[Tfidf, list[Array]]:
    """At several grains, each as themes by words."""
    tokens = sample.texts.tokens
    tfidf = Tfidf.fit(tokens)
    ids = tokens.vocabulary.positions(tfidf.words)
    is_content = tokens.vocabulary.is_word[ids] & ~stop_words(tokens)[ids]
    is_content &= tokens.text_frequency[ids] < len(tokens) / 5
    tfidf = Tfidf.of_words(
        tokens, [word for word, own in zip(tfidf.words, is_content, strict=True) if own]
    )
    matrix = distinct_rows(tfidf(tokens), _THEME_TEXTS)
    return tfidf, [
        factorise(matrix, size, seed)[1] for size in _THEMES if 2 * size < min(matrix.shape)
    ]


def _leading(matrix: sparse.csr_matrix, themes: list[Array]) -> sparse.csc_matrix:
    """Texts by themes: at each grain, the one that a text leans to most."""
    loadings = (matrix @ own.T for own in themes)
    flags = [(own == own.max(axis=1, keepdims=True)) & (own > 0) for own in loadings]
    return sparse.csc_matrix(np.hstack(flags), dtype=np.float32)
