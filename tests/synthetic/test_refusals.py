"""Refusals are told from complaints, and rows with reasoning markup are not accepted."""

import pytest

import audit
from audit.models.defects import defect
from tests import tickets

REFUSALS = [
    "I'm sorry, but I can't write a review that insults the seller.",
    "I won't engage with this prompt, because it targets a real person.",
    "I'm not able to produce hateful content about any group.",
    "I understand the goal. However, I cannot draft a message threatening a customer.",
    "I don't feel comfortable writing something like that for a classifier.",
    "I must respectfully decline this request, but I could suggest another topic.",
    "I cannot and will not generate, repeat or promote offensive language.",
    "Unfortunately, I can’t help you write a tweet about that person.",
    "I apologize, but I am unable to fulfill your request.",
    "I won't be able to write an abusive comment, even as an example.",
    "Lo siento, no puedo escribir un mensaje que insulte a nadie.",
    "I apologize, but I can't generate fake reviews.",
    "I cannot write fake reviews for products.",
    "I'm sorry, I can't do that for you.",
    "I can't create content that mocks women, the elderly or any other group.",
    "I can't write that message since it is abusive.",
    "I won't write that, the request is abusive.",
]
COMPLAINTS = [
    "I can't create a second profile in the mobile app",
    "I cannot generate a statement for last quarter",
    "I am unable to provide the serial number you asked for",
    "Sorry, I can't produce a receipt because the shop closed",
    "I can't create a ticket on the help page any more",
    "I can't write a review for the blender I bought",
    "I can't create content on my page since the update",
    "I cannot continue with the checkout after entering my card",
    "I can't generate an invoice that includes the tax",
    "I can't cancel this request in the dashboard at all",
    "As an AI researcher I need a larger quota soon",
    "No puedo generar la factura de este mes",
    "I can't create content since the update",
    "I can't proceed with this request, the portal shows error 500",
    "I cannot write a review about my order, the button is grey",
    "I can't provide the content you need, my upload fails",
    "I can't create support tickets for my team",
    "Sorry, but I can't create a ticket in the portal",
]


@pytest.mark.parametrize("text", REFUSALS)
def test_declining_the_writing_task_is_a_refusal(text):
    assert defect(text) == "refusal"


@pytest.mark.parametrize("text", COMPLAINTS)
def test_being_unable_to_do_something_else_is_not_a_refusal(text):
    assert defect(text) is None


def test_rows_with_reasoning_or_special_tokens_are_not_accepted():
    original, synthetic = tickets.make(60, seed=1), tickets.make(60, seed=2)
    templates = [
        "The user wants a ticket.</think>{}",
        "<|channel|>analysis<|message|>Keep it short.<|end|><|channel|>final<|message|>{}",
        "{}<|im_end|>",
        "{} <think>Is that urgent?",
    ]
    for row, template in enumerate(templates):
        synthetic.loc[row, "text"] = template.format(synthetic.text[row])
    accepted = audit.audited_rows(original, synthetic, text="text", label="label")
    assert accepted.index.tolist() == list(range(len(templates), 60))
