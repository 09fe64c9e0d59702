"""The spending cap, over all runs of one output."""

from collections import Counter

from pydantic import Field

from audit.models.chat import ChatOptions
from audit.models.replies import Reply
from audit.synthetic.progress import Charge, Progress

_FRAMING_TOKENS = 100


class BudgetOptions(ChatOptions):
    input_price: float | None = Field(default=None, ge=0, description="For a million tokens.")
    output_price: float | None = Field(default=None, ge=0, description="For a million tokens.")
    max_cost: float | None = Field(default=None, gt=0, description="A cap over all runs.")
    max_total_tokens: int | None = Field(default=None, gt=0, description="A cap over all runs.")

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        """Prices are for a million tokens."""
        if self.input_price is None or self.output_price is None:
            return None
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    def affords(self, input_tokens: int, output_tokens: int) -> bool:
        over_tokens = self.max_total_tokens and input_tokens + output_tokens > self.max_total_tokens
        over_cost = self.max_cost and (self.cost(input_tokens, output_tokens) or 0) > self.max_cost
        return not (over_tokens or over_cost)


class Budget:
    """A request is charged its worst case before it is sent, and corrected by the server's bill.

    So the cap also holds for a killed run, a lost answer and a server that reports no usage.
    """

    def __init__(self, options: BudgetOptions, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self.input_tokens = self.output_tokens = self.unreported = 0
        self.requests: Counter[str] = Counter()
        self.exhausted = False
        self._pending: dict[str, tuple[int | None, Charge]] = {}
        # The most by which a bill has passed its limits, as where reasoning ignores them.
        self._input_excess = self._output_excess = 0
        self._has_bill = False
        for charge in progress.charges():
            self._count(charge)

    def reserve(self, key: str, prompt: str) -> bool:
        options = self._options
        if self._pending and not self._has_bill and (options.max_cost or options.max_total_tokens):
            return False  # the first bill shows whether the server keeps to the limit
        # No tokeniser makes more tokens than bytes.
        charge = Charge(key, len(prompt.encode()) + _FRAMING_TOKENS, options.max_output_tokens)
        charges = [charge, *(pending for _, pending in self._pending.values())]
        self.exhausted = not options.affords(
            self.input_tokens + sum(due.input_limit + self._input_excess for due in charges),
            self.output_tokens + sum(due.output_limit + self._output_excess for due in charges),
        )
        if not self.exhausted:
            self._pending[key] = self._progress.charge(charge), charge
        return not self.exhausted

    def settle(self, key: str, reply: Reply) -> None:
        number, charge = self._pending.pop(key)
        charge = charge._replace(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        self._progress.charge(charge, number)
        self._count(charge)

    def _count(self, charge: Charge) -> None:
        inputs = charge.input_limit if charge.input_tokens is None else charge.input_tokens
        outputs = charge.output_limit if charge.output_tokens is None else charge.output_tokens
        self.input_tokens += inputs
        self.output_tokens += outputs
        self.unreported += None in (charge.input_tokens, charge.output_tokens)
        self.requests[charge.key] += 1
        self._input_excess = max(self._input_excess, inputs - charge.input_limit)
        self._output_excess = max(self._output_excess, outputs - charge.output_limit)
        self._has_bill |= outputs > 0
