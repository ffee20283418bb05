"""Beam search."""

import math

import torch
from torch import Tensor

from hyperform.models.transformer import END, PAD, START, UNKNOWN, Caches, Transformer

SPARE = 10


@torch.no_grad()
def search(network: Transformer, source: Tensor, beam: int, stretch: float = 2.0) -> Tensor:
    """For each of `[B, S]` sources, the tokens of the greatest mean log-probability that are found, padded.

    A sentence is done once `beam` hypotheses have ended, so its result does not depend on the others in the batch.
    It has at most `stretch` times its source's tokens, and `SPARE` more.
    """
    device, limits = source.device, (stretch * (source != PAD).sum(1)).ceil().long() + SPARE
    best = source.new_full((len(source), int(limits.max())), PAD)
    best_score, ended = torch.full((len(source),), -math.inf, device=device), torch.zeros_like(limits)
    alive, caches = torch.arange(len(source), device=device), Caches()
    memory, padding = (part.repeat_interleave(beam, 0) for part in (network.encode(source), source == PAD))
    tokens = source.new_full((len(memory), 1), START)
    scores = torch.full((len(source), beam), -math.inf, device=device)
    scores[:, 0] = 0
    while len(alive):
        length, last = tokens.size(1), limits[alive] == tokens.size(1)
        following = network.logits(network.decode(tokens[:, -1:], memory, padding, caches)[:, 0]).log_softmax(1)
        following[:, [PAD, UNKNOWN, START]] = -math.inf
        totals = scores.unsqueeze(2) + following.unflatten(0, (-1, beam))
        totals[last, :, END + 1 :] = -math.inf
        first_rows = beam * torch.arange(len(alive), device=device).unsqueeze(1)

        # A hypothesis ends only where that is among the `beam` best continuations.
        top, places = totals.flatten(1).topk(beam)
        ending = (places % totals.size(2) == END) & top.isfinite()
        score, which = (top / length).masked_fill(~ending, -math.inf).max(1, keepdim=True)
        better = score[:, 0] > best_score[alive]
        rows = (first_rows + places.gather(1, which) // totals.size(2))[better, 0]
        best[alive[better], : length - 1], best_score[alive[better]] = tokens[rows, 1:], score[better, 0].float()
        ended[alive] += ending.sum(1)

        totals[:, :, END] = -math.inf
        going = (ended[alive] < beam) & ~last
        scores, places = totals[going].flatten(1).topk(beam)
        rows = (first_rows[going] + places // totals.size(2)).flatten()
        tokens = torch.cat([tokens[rows], (places % totals.size(2)).view(-1, 1)], 1)
        alive, memory, padding = alive[going], memory[rows], padding[rows]
        caches.select(rows)
    return best
