import numpy as np

from audit.edits.patterns import PATTERN_KINDS
from audit.fixing.balancing import balanced_deal
from tests import tickets


def test_every_term_is_spread_more_evenly_than_chance_would_and_stays_as_common():
    data, rng, edit = tickets.make(2000, 1), np.random.default_rng(0), PATTERN_KINDS["hashtags"]
    codes, tags = (data.label == "urgent").to_numpy(int), [f"#tag{n}x" for n in range(20)]
    texts = data.text.mask(codes == 1, data.text + " " + rng.choice(tags, len(data)))
    dealt = np.array(balanced_deal(edit, list(map(edit.mark, texts)), codes, rng))
    has = np.column_stack([np.char.endswith(dealt, tag) for tag in tags])
    z = (codes - codes.mean()) @ has / np.sqrt(has.sum(axis=0) * codes.var())
    assert np.sqrt(np.mean(z**2)) < 0.3
    assert abs(has.sum() / codes.sum() - 1) < 0.1
    assert [own.split(" #")[0] for own in dealt] == data.text.tolist()
