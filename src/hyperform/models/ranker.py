"""Learning to rank: small models that score a candidate, such as a link or a parent, from a vector of features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 64
_STEPS = 1800  # the most training steps of `Ranker`
_BATCH_SIZE = 64
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.02
# The weight of the L2 penalty of `LinearRanker`, relative to the loss summed over the positives.
_L2_PENALTY = 15.0


class Lists(NamedTuple):
    """Training data for a ranker: lists of sampled negatives, and the positives that should outrank them.

    Attributes:
        negatives: `[lists, K, inputs]`, the features of the K negatives of each list.
        weights: `[lists, K]`, how many of its list's candidates each sampled negative represents.
        list_weights: `[lists]`, how many lists each sampled list represents.
        positives: `[R, inputs]`, the features of the positives.
        list_of_positive: `[R]`, the index of each positive's list.
    """

    negatives: Tensor
    weights: Tensor
    list_weights: Tensor
    positives: Tensor
    list_of_positive: Tensor


class Ranker(nn.Module):
    """An MLP with two hidden layers on standardised features. Its output is a logit, up to an additive constant."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, _WIDTH),
            nn.SiLU(),
            nn.Linear(_WIDTH, _WIDTH // 2),
            nn.SiLU(),
            nn.Linear(_WIDTH // 2, 1),
        )
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def forward(self, x: Tensor) -> Tensor:
        """`[..., inputs]` features -> `[...]` scores."""
        return self.layers((x - self.mean) * self.scale).squeeze(-1)

    @torch.enable_grad()
    def fit(
        self, lists: Lists, steps: int | None = None, lr: float = _LEARNING_RATE, weight_decay: float = _WEIGHT_DECAY
    ) -> None:
        """Train with AdamW on random batches. By default, the number of steps grows with the number of positives."""
        self._fit_standardisation(lists)
        negative_count = (lists.list_weights @ lists.weights.sum(1)).clamp(min=1)
        prior_logit = torch.log(len(lists.positives) / negative_count)
        steps = min(_STEPS, steps or 50 + len(lists.positives) // 4)
        optimiser = torch.optim.AdamW(self.parameters(), lr, weight_decay=weight_decay)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, lr, steps, pct_start=0.1)
        for _ in range(steps):
            optimiser.zero_grad()
            self._batch_loss(lists, prior_logit).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 2.0)
            optimiser.step()
            schedule.step()

    def _fit_standardisation(self, lists: Lists) -> None:
        """Estimate the features' means and scales from at most 1,000 lists. A constant feature gets the scale 0."""
        stride = 1 + len(lists.negatives) // 1000
        sample = torch.cat([lists.negatives[::stride].flatten(0, 1), lists.positives])
        deviation = sample.std(0)
        self.mean = sample.mean(0)
        self.scale = torch.where(deviation > 1e-4, 1 / deviation.clamp(min=0.05), 0)

    def _batch_loss(self, lists: Lists, prior_logit: Tensor) -> Tensor:
        """Draw a batch, and return the sum of a listwise and a pointwise loss on it.

        The listwise loss is the softmax cross entropy of each positive against the negatives of its list, and orders
        a list. The pointwise loss is the binary cross entropy of each candidate by itself, with `prior_logit` added to
        its score. It makes the scores of different lists comparable.
        """
        positives = torch.randint(len(lists.positives), (_BATCH_SIZE,))
        random_lists = torch.multinomial(lists.list_weights, _BATCH_SIZE // 2, replacement=True)
        # The lists of the positives serve the listwise loss, and the random lists the pointwise loss.
        batch_lists = torch.cat([lists.list_of_positive[positives], random_lists])
        positive_scores = self(lists.positives[positives])
        negative_scores = self(lists.negatives[batch_lists])
        weights = lists.weights[batch_lists]

        weighted_negatives = (negative_scores + weights.log())[:_BATCH_SIZE]
        listwise = torch.cat([positive_scores[:, None], weighted_negatives], 1).logsumexp(1) - positive_scores

        loss_per_list = (weights * functional.softplus(negative_scores + prior_logit))[_BATCH_SIZE:].sum(1).mean()
        loss_per_positive = functional.softplus(-positive_scores - prior_logit).mean()
        pointwise = loss_per_positive + loss_per_list * lists.list_weights.sum() / len(lists.positives)
        return listwise.mean() + pointwise


class LinearRanker(nn.Linear):
    """A linear score with an L2 penalty. From only a few hundred positives, it learns more than `Ranker` does."""

    def __init__(self, inputs: int) -> None:
        super().__init__(inputs, 1, bias=False)

    @torch.enable_grad()
    def fit(self, lists: Lists) -> None:
        """Minimise, with L-BFGS, the softmax cross entropy of each positive against the negatives of its list."""
        scale = 1 / lists.negatives.flatten(0, 1).std(0).clamp(min=0.05)
        # [R, K, inputs]: the features of each negative minus those of the positive, whose logit is therefore 0.
        differences = (lists.negatives[lists.list_of_positive] - lists.positives[:, None]) * scale
        coefficients = torch.zeros_like(scale, requires_grad=True)
        optimiser = torch.optim.LBFGS([coefficients], max_iter=40, line_search_fn="strong_wolfe")

        def closure() -> Tensor:
            optimiser.zero_grad()
            negative_logits = differences @ coefficients + lists.weights[lists.list_of_positive].log()
            cross_entropy = functional.pad(negative_logits, (0, 1)).logsumexp(1).mean()
            loss = cross_entropy + _L2_PENALTY / len(differences) * coefficients.square().sum()
            loss.backward()
            return loss

        optimiser.step(closure)
        self.weight.data = (coefficients.detach() * scale)[None]
