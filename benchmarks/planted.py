"""Signatures, prefixes and tags, planted in training and held-out rows alike."""

import numpy as np

NAMES = (
    "Ana Bruno Chloe Deepak Elif Farid Greta Hiro Ines Jonas Kemal Lucia Mateo Nadia Omar".split()
)
# Each is a format of the text, and the words by which a finding quotes it.
TUNED_ON = [
    ("{text}\n\nSent from my iPhone", "iPhone"),
    ("[VIDEO] {text}", "VIDEO"),
    ("{text} -- Acme Helpdesk, ticket {number}", "Helpdesk"),
    ("FWD: {text}", "FWD"),
    ("{text} posted via webform", "webform"),
]
UNTUNED = [
    ("{text}\n--\n{name} | Northwind customer care", "Northwind"),
    ("{text} Enviado desde mi móvil", "Enviado"),
    ("Weitergeleitete Nachricht: {text}", "Weitergeleitete"),
    ("{text}\nCordialement, {name}", "Cordialement"),
    ("<auto-import> {text}", "auto-import"),
    ("{before} [escalated] {after}", "escalated"),
    ("X-Queue: tier{number}\n\n{text}", "X-Queue"),
    ("{text} (verified purchase)", "verified purchase"),
    ("Case {number} - {text}", "Case"),
    ("【速報】{text}", "速報"),
    ("{text} this message was scanned by mailguard", "mailguard"),
    ("{text} Отправлено из приложения.", "Отправлено"),
    ("{before}\nUnsubscribe at any time\n{after}", "Unsubscribe"),
    ("newsdesk wire {text}", "newsdesk"),
]


def plant(frames, template, rng):
    """In 30% to 90% of one class's texts, and in 2% of the others."""
    shares = frames[0].label.value_counts(normalize=True)
    label, rate = rng.choice(shares.index[shares >= min(0.2, shares.max())]), rng.uniform(0.3, 0.9)

    def marked(text):
        words = text.split(" ")
        cut = rng.integers(len(words)) or 1
        parts = {"before": " ".join(words[:cut]), "after": " ".join(words[cut:])}
        return template.format(
            text=text, name=rng.choice(NAMES), number=rng.integers(10, 99999), **parts
        )

    def planted(frame):
        chosen = rng.random(len(frame)) < np.where(frame.label == label, rate, 0.02)
        return frame.assign(
            text=[
                marked(text) if own else text for text, own in zip(frame.text, chosen, strict=True)
            ]
        )

    return list(map(planted, frames))
