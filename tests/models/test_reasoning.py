import pytest

from audit.models.reasoning import has_reasoning_markup, strip_reasoning


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("<think>spam?</think>\nham", "ham"),
        ("spam?</think>ham", "ham"),
        ("<think>spam?", ""),
        ("ham <reasoning>It is not spam.</reasoning>", "ham"),
        ("[THINK]spam?[/THINK]ham</s>", "ham"),
        ("ham<|im_end|>\n", "ham"),
        ("ham<｜end▁of▁sentence｜>", "ham"),
        ("<|im_start|>assistant\nham<|im_end|>", "ham"),
        (
            "<|channel|>analysis<|message|>spam<|end|>"
            "<|start|>assistant<|channel|>final<|message|>ham<|return|>",
            "ham",
        ),
        ("<|channel|>analysis<|message|>It is spam.", ""),
        ("analysisIt is spam? No.assistantfinalham", "ham"),
        ("analysisIt is spam.", ""),
    ],
)
def test_only_the_final_answer_is_kept(output, expected):
    assert strip_reasoning(output) == expected
    assert has_reasoning_markup(output)


@pytest.mark.parametrize("text", ["analysis of <b>sales</b>", "<s>old</s> new", "a <|> b"])
def test_ordinary_text_is_unchanged(text):
    assert strip_reasoning(text) == text
    assert not has_reasoning_markup(text)
