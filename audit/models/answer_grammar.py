"""The grammar of LLM outputs that state a class.

The grammar lists the accepted forms, and any other output is left unparsed:

    output    = json | sentence {sentence}     The answer is first or last, or has a label key.
    answer    = [key ":"] claim [delimiter reason] | class ":" boolean
    claim     = [subject verb] [adverb] [article] class [noun]

Neither the reason nor a later sentence may retract the answer. `docs/models.md` has examples.
"""

import json
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import regex

from audit.models.class_names import words_of
from audit.models.reasoning import strip_reasoning

# These patterns apply to the text of an output.
_MARKUP = regex.compile(
    r"</?\w+>|```\w*|__label__|\\boxed|\\text|[*`$\"“”«»「」【】{}]|!+(?!\w)"
    r"|(?<!\w)['#>_]+|['_]+(?!\w)"
)
# Crosses, empty check boxes and a thumbs-down can negate a class, so they are not decoration.
_DECORATION = regex.compile(r"(?![❌❎✗✘✖☐👎])[\p{So}\p{Emoji_Modifier}\ufe0f\u200d]")
_LIST_NUMBER = regex.compile(r"(?m)^\d\. (?=\S)")
_QUOTATION = regex.compile(r"[\"“][^\"“”\n]+[\"”]")
_SENTENCE_END = regex.compile(r"(?<![:*\s])[*\s]*\n|(?<=\?)|[.!]+(?=[\s*\"']|\Z)|。")
_DELIMITER = regex.compile(r"(?i)[,;(—]| [-–] | (?=because |since |due to )")
_KEY_AND_BOOLEAN = regex.compile(
    r"(?i)(\w[\w -]*)[\"'*]*:[\s\"'*]*(yes|no|true|false|1|0)\b(?![.,]\d)"
)
_DECLINING = regex.compile(
    r"(?i)\b(sorry|I(?: can ?not| can.t| won.t| don.t know|(?: am|.m) (unable|not)))\b"
)

# These patterns apply to the result of `words_of`, in which "it's" is "it ' s" and "false" is 0.
_LABEL_NOUN = "label|class|classification|category|answer|prediction|verdict|result|sentiment|tone"
_TEXT_NOUN = "text|message|email|review|comment|ticket|tweet|post|statement|claim|content"
_CLAIM = regex.compile(
    rf"""(?P<statement>
           (?: [ ](?: it | that | this(?:[ ]\w+)?
                    | (?:the[ ])? (?:overall[ ]|final[ ]|correct[ ])? (?:{_LABEL_NOUN}|{_TEXT_NOUN})
                      (?:[ ](?:expressed[ ])?(?:of|in|for)(?:[ ]the|[ ]this)?(?:[ ]\w+){{1,2}})? )
               [ ](?: (?:is|(?:should|would|can)[ ]be)[ ](?:classified|label+ed|marked)[ ]as
                    | is | '[ ]s | (?:seems|appears)(?:[ ]to[ ]be)? | expresses | conveys )
             | [ ]i[ ](?:would[ ]|'[ ]d[ ])?(?:classify|label|mark)(?:[ ]\w+){{1,3}}[ ]as )
         )?
         (?:[ ](?:clearly|definitely|probably|likely|most|mostly|strongly|very))*
         (?P<article>[ ]an?(?=[ ]\w))? (?P<rest>[ ].+)""",
    regex.VERBOSE,
)
_LABEL_KEY = regex.compile(
    rf"(?:.* the)? (?:(?:predicted|final|overall) )?(?:{_LABEL_NOUN})s? (?:is )?"
)
# A field with one of these names describes the answer, and does not hold it.
_AUXILIARY_KEY = regex.compile(r" (?:confidence|certainty|reason\w*|explanation) ")
_SCORE_KEY = regex.compile(r" (?:probability|likelihood|chance|score) ")
_NEGATION = regex.compile(
    r" (?:no|not|none|nothing|never|cannot|\w+n ' t|0|absent|unlikely|hardly|doubt\w*"
    r"|nicht|kein\w*|pas|non|não|не) "
)
# A sentence that only takes the answer back, such as "Probably not." or "I don't think so."
_RETRACTION = regex.compile(
    rf"(?: \S+){{0,3}}{_NEGATION.pattern}(?:(?:really|likely|true|sure|at all|think so) )?"
)
_CONTRAST = regex.compile(r" (?:if|unless|whether|or|but|however|actually) ")
_INABILITY = regex.compile(r" i (?:cannot|can ' t)(?= (?:see|find|detect) )")
_CLAUSE_START = regex.compile(r" (?:i|it|this|the|there) ")
_CAUSE = regex.compile(r" (?:because|since|due to) ")
_CONCLUSION = regex.compile(r"^ (?:so|therefore) ")
_SCORE = regex.compile(r" (?P<value>\d*\.?\d+) (?:(?P<percent>%) |/ (?P<scale>\d+) )?")
_BOOLEANS = {" yes ": True, " 1 ": True, " no ": False, " 0 ": False}


@dataclass(frozen=True)
class AnswerGrammar:
    """Parse LLM outputs. `class_indices` maps the `words_of` each spelling to its class index."""

    class_indices: Mapping[str, int]

    def parse(self, output: str) -> int | None:
        """Return the index of the class that `output` states, or None if it is not understood."""
        answer = unicodedata.normalize("NFKC", strip_reasoning(output)).replace("’", "'")
        fields, surrounding_text = _extract_json_object(answer)
        if fields is not None:
            is_ambiguous = self._find_mentioned_classes(_normalize_words(surrounding_text))
            return None if is_ambiguous else self._parse_json(fields)
        class_index = self._find_class(answer)
        if class_index is not None:
            return class_index
        prose = _QUOTATION.sub(self._replace_quotation, _LIST_NUMBER.sub("", answer))
        return self._parse_sentences(prose)

    def is_refusal(self, output: str) -> bool:
        """Return whether `output` is empty, or declines to answer and mentions no class."""
        answer = strip_reasoning(output)
        is_declining = not output.strip() or bool(_DECLINING.search(answer))
        return is_declining and not self._find_mentioned_classes(_normalize_words(answer))

    def select_affirmed_labels(self, output: Any) -> Any:
        """Return the labels affirmed in a text such as "spam: yes, toxic: no", or `output`."""
        pairs = _KEY_AND_BOOLEAN.findall(strip_reasoning(output)) if isinstance(output, str) else ()
        if all(self._find_class(name) is None for name, _ in pairs):
            return output
        return [name for name, value in pairs if _BOOLEANS[words_of(value)]]

    def _find_class(self, text: str) -> int | None:
        """Return the class that `text` names, ignoring markup and, unless they name it, emoji."""
        if "?" in text:
            return None
        plain = _MARKUP.sub(" ", text).replace("。", " ")
        return self.class_indices.get(
            words_of(plain), self.class_indices.get(_normalize_words(plain))
        )

    def _find_mentioned_classes(self, words: str) -> set[int]:
        return {index for spelling, index in self.class_indices.items() if spelling in words}

    def _replace_quotation(self, match: regex.Match[str]) -> str:
        """Replace a quotation from the input, whose words are not the model's own."""
        return match[0] if self._find_class(match[0]) is not None else "quotation"

    def _parse_json(self, fields: dict[str, Any]) -> int | None:
        pairs = [(key, str(value)) for key, value in _flatten_fields(fields)]
        label_pairs = [pair for pair in pairs if _is_label_key(pair[0])]
        class_index = _get_unique({self._parse_field(*pair) for pair in label_pairs or pairs})
        if class_index is None or any(self._is_denying_field(*pair, class_index) for pair in pairs):
            return None
        return class_index

    def _parse_field(self, key: str, value: str) -> int | None:
        """Parse a JSON field or a `key: value` line."""
        key_words = _normalize_words(key)
        key_class = self.class_indices.get(regex.sub("^ is ", " ", key_words))
        if key_class is not None:
            return self._parse_class_key(key_class, value)
        if _AUXILIARY_KEY.search(key_words) or _has_negation_or_contrast(key_words):
            return None
        is_one_word = " " not in key.strip("*#_ \n")
        return self._parse_answer(value) if is_one_word or _is_label_key(key) else None

    def _parse_class_key(self, class_index: int, value: str) -> int | None:
        """Parse the value in "spam: yes", "spam: no" or "spam: it asks for money"."""
        words = _normalize_words(value)
        if words not in _BOOLEANS:
            is_reason = _CLAUSE_START.match(words) and self._is_reason(value, class_index)
            return class_index if is_reason else None
        if _BOOLEANS[words]:
            return class_index
        return _get_unique(set(self.class_indices.values()) - {class_index})

    def _is_denying_field(self, key: str, value: str, class_index: int) -> bool:
        """Return whether a field such as `flagged: false` or `score: 0.02` denies the class."""
        key_words, value_words = _normalize_words(key), _normalize_words(value)
        is_about_another_class = self._find_mentioned_classes(key_words) - {class_index}
        if is_about_another_class or self._parse_field(key, value) == class_index:
            return False
        is_low = value_words == " low " or _is_low_score(value_words)
        return _BOOLEANS.get(value_words) is False or (
            is_low and bool(_SCORE_KEY.search(key_words))
        )

    def _parse_sentences(self, text: str) -> int | None:
        sentences = [part for part in _SENTENCE_END.split(text) if _normalize_words(part).strip()]
        claims = [self._parse_sentence(sentence) for sentence in sentences]
        class_index = _get_unique(set(claims))
        if class_index is None:
            return None
        keyed_claims = [
            claim
            for sentence, claim in zip(sentences, claims, strict=True)
            if ":" in sentence and _is_label_key(sentence.partition(":")[0])
        ]
        if None in keyed_claims or class_index not in (*keyed_claims, claims[0], claims[-1]):
            return None
        position = claims.index(class_index)
        later = zip(sentences[position:], claims[position:], strict=True)
        unparsed = [sentence for sentence, claim in later if claim is None]
        return (
            None
            if any(self._is_retraction(text, class_index) for text in unparsed)
            else class_index
        )

    def _parse_sentence(self, sentence: str) -> int | None:
        class_index = self._parse_answer(sentence)
        if class_index is not None:
            return class_index
        key, colon, value = sentence.partition(":")
        if colon:
            return self._parse_field(key, value)
        # An introduction such as "Based on the text," may precede a statement.
        introduction, _, rest = sentence.rpartition(",")
        words = _normalize_words(introduction)
        is_neutral = not (self._find_mentioned_classes(words) or _has_negation_or_contrast(words))
        is_conclusion = _CONCLUSION.match(_normalize_words(rest))
        return self._parse_claim(rest, is_statement=True) if is_neutral or is_conclusion else None

    def _parse_answer(self, text: str) -> int | None:
        """Parse a claim, which a reason may follow."""
        class_index = self._parse_claim(text)
        parts = _DELIMITER.split(text, maxsplit=1)
        if class_index is not None or len(parts) == 1:
            return class_index
        claim, reason = parts
        class_index = self._parse_claim(claim)
        if class_index is None:
            return None
        # After the answer "no", a negation agrees with it.
        is_negative_reason = _normalize_words(claim) == " no " and not _DECLINING.search(reason)
        return class_index if is_negative_reason or self._is_reason(reason, class_index) else None

    def _parse_claim(self, text: str, is_statement: bool = False) -> int | None:
        """Parse "Ham", "It's ham" or "The text expresses a negative sentiment"."""
        class_index = None if is_statement else self._find_class(text)
        match = _CLAIM.fullmatch(_CONCLUSION.sub(" ", _normalize_words(text)))
        if class_index is not None or match is None or regex.search("[?:,;(]", text):
            return class_index
        if is_statement and not match["statement"]:
            return None
        if match["rest"] in self.class_indices:
            return self.class_indices[match["rest"]]
        class_words, _, noun = match["rest"].rstrip().rpartition(" ")
        is_known_noun = regex.fullmatch(f"{_LABEL_NOUN}|{_TEXT_NOUN}", noun)
        is_noun = is_known_noun or (match["statement"] and match["article"] and noun.isalpha())
        if not is_noun or _NEGATION.fullmatch(f"{class_words} "):
            return None
        return self.class_indices.get(f"{class_words} ")

    def _is_reason(self, text: str, class_index: int) -> bool:
        """Return whether the rest of a sentence supports the class that it starts with."""
        words = _INABILITY.sub("", _normalize_words(text))
        if _CAUSE.match(words):
            return True
        for spelling, index in self.class_indices.items():
            if index != class_index:
                words = words.replace(f" not{spelling}", " ")
        is_about_score = _SCORE_KEY.search(words) or words == " low "
        return not (
            is_about_score
            or _has_negation_or_contrast(words)
            or _is_low_score(words)
            or self._find_mentioned_classes(words) - {class_index}
        )

    def _is_retraction(self, sentence: str, class_index: int) -> bool:
        """Return whether a sentence that follows the answer may take it back."""
        words = _normalize_words(sentence)
        key, colon, value = sentence.partition(":")
        if colon and self._is_denying_field(key, value, class_index):
            return True
        if colon and _AUXILIARY_KEY.search(_normalize_words(key)):
            return False
        if regex.match(" (?:but|however|actually) ", words) or _is_low_score(words):
            return True
        if not _NEGATION.search(words):
            return bool(self._find_mentioned_classes(words) - {class_index})
        first_clause = _normalize_words(_DELIMITER.split(sentence)[0])
        return bool(_RETRACTION.fullmatch(first_clause)) or self._is_negated(words, class_index)

    def _is_negated(self, words: str, class_index: int) -> bool:
        """Return whether a negation directly precedes the class, as in "it is not spam"."""
        remainders = (f" {words[match.end() :]}" for match in _NEGATION.finditer(words))
        spellings = tuple(key for key, index in self.class_indices.items() if index == class_index)
        return any(remainder.startswith(spellings) for remainder in remainders)


def has_negation(text: str) -> bool:
    """Return whether `text` contains a negation."""
    return bool(_NEGATION.search(_normalize_words(text)))


def _normalize_words(text: str) -> str:
    """Return the lower-case words of `text` between single spaces, without markup or emoji."""
    return words_of(_DECORATION.sub(" ", _MARKUP.sub(" ", text)))


def _is_label_key(key: str) -> bool:
    return bool(_LABEL_KEY.fullmatch(_normalize_words(key)))


def _has_negation_or_contrast(words: str) -> bool:
    return bool(_NEGATION.search(words) or _CONTRAST.search(words))


def _is_low_score(words: str) -> bool:
    """Return whether `words` is only a number such as 0.02, 3% or 2/10 that is under one half."""
    match = _SCORE.fullmatch(words)
    if match is None:
        return False
    scale = 100 if match["percent"] else float(match["scale"] or 1)
    return float(match["value"]) < scale / 2


def _extract_json_object(text: str) -> tuple[dict[str, Any] | None, str]:
    """Return the JSON object in `text`, or None, and the text around it."""
    start, end = text.find("{"), text.rfind("}") + 1
    try:
        return json.loads(text[start:end]) if start >= 0 else None, text[:start] + text[end:]
    except (ValueError, RecursionError):
        return None, text


def _flatten_fields(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the scalar fields at any depth. A list with one element stands for that element."""
    for key, value in fields.items():
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, dict):
            yield from _flatten_fields(value)
        elif not isinstance(value, list):
            yield key, value


def _get_unique(class_indices: set[int | None] | set[int]) -> int | None:
    """Return the only index that is not None, or None if there are none or several."""
    known_indices = [index for index in class_indices if index is not None]
    return known_indices[0] if len(known_indices) == 1 else None
