"""A small network that scores candidates from a row of evidence for each."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH, _STEPS, _BATCH, _RATE, _DECAY = 64, 1800, 64, 0.01, 0.02
_PRIOR = 15.0


class Lists(NamedTuple):
    """Examples to learn from: lists of wrong candidates, and the right ones that belong to them."""

    wrong: Tensor  # [lists, K, inputs]
    weights: Tensor  # [lists, K]: for how many of its list's candidates each stands
    shares: Tensor  # [lists]: for how many lists each stands
    right: Tensor  # [R, inputs]
    owner: Tensor  # [R]: the list of each


class Ranker(nn.Module):
    """Two hidden layers on standardised inputs. Its output is a logit, up to a constant."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(
                nn.Linear(inputs, _WIDTH),
                nn.SiLU(),
                nn.Linear(_WIDTH, _WIDTH // 2),
                nn.SiLU(),
                nn.Linear(_WIDTH // 2, 1),
            )
        )
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers((x - self.mean) * self.scale).squeeze(-1)

    @torch.enable_grad()
    def fit(self, lists: Lists, steps: int | None = None) -> None:
        """Minimise the cross entropy of each right candidate against its list, and that of each candidate by itself.

        The first orders a list. The second makes the scores of different lists comparable.
        """
        sample = torch.cat([lists.wrong[:: 1 + len(lists.wrong) // 1000].flatten(0, 1), lists.right])
        self.mean, self.scale = sample.mean(0), torch.where(sample.std(0) > 1e-4, 1 / sample.std(0).clamp(min=0.05), 0)
        prior = torch.log(len(lists.right) / (lists.shares @ lists.weights.sum(1)).clamp(min=1))
        steps = min(_STEPS, steps or 50 + len(lists.right) // 4)
        optimiser = torch.optim.AdamW(self.parameters(), _RATE, weight_decay=_DECAY)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps, pct_start=0.1)
        for _ in range(steps):
            drawn, any_lists = (
                torch.randint(len(lists.right), (_BATCH,)),
                torch.multinomial(lists.shares, _BATCH // 2, True),
            )
            right, rows = self(lists.right[drawn]), torch.cat([lists.owner[drawn], any_lists])
            wrong, weights = self(lists.wrong[rows]), lists.weights[rows]
            listed = torch.cat([right[:, None], (wrong + weights.log())[:_BATCH]], 1).logsumexp(1) - right
            false = (weights * functional.softplus(wrong + prior))[_BATCH:].sum(1).mean()
            alone = functional.softplus(-right - prior).mean() + false * lists.shares.sum() / len(lists.right)
            optimiser.zero_grad()
            (listed.mean() + alone).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 2.0)
            optimiser.step()
            schedule.step()


class LinearRanker(nn.Linear):
    """One weight for each input, held small. From a few hundred examples it learns more than `Ranker` does."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 1, bias=False)

    @torch.enable_grad()
    def fit(self, lists: Lists) -> None:
        """Minimise the cross entropy of each right candidate against its list."""
        scale = 1 / lists.wrong.flatten(0, 1).std(0).clamp(min=0.05)
        weights, leads = (
            torch.zeros_like(scale, requires_grad=True),
            (lists.wrong[lists.owner] - lists.right[:, None]) * scale,
        )
        optimiser = torch.optim.LBFGS([weights], max_iter=40, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            logits = functional.pad(leads @ weights + lists.weights[lists.owner].log(), (0, 1))
            (total := logits.logsumexp(1).mean() + _PRIOR / len(leads) * weights.square().sum()).backward()
            return total

        optimiser.step(loss)
        self.weight.data = (weights.detach() * scale)[None]
