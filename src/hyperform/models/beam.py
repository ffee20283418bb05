"""Beam search for translation."""

import math

import torch
from torch import Tensor

from hyperform.models.transformer import END, PAD, START, UNKNOWN, Caches, Transformer

# A translation may have this many tokens beyond the limit that is proportional to its source.
EXTRA_TOKENS = 10


@torch.no_grad()
def search(network: Transformer, source: Tensor, beam: int, stretch: float = 2.0) -> Tensor:
    """Translate each source into the hypothesis with the highest mean log-probability per token that the search finds.

    A sentence is finished once `beam` of its hypotheses have ended, so its result does not depend on the other
    sentences in the batch.

    Args:
        network: The model.
        source: `[B, S]` tokens, padded.
        beam: The number of hypotheses that are kept for each sentence.
        stretch: A translation has at most `stretch` times as many tokens as its source, plus `EXTRA_TOKENS`.

    Returns:
        `[B, T]` tokens, padded, and without `START` and `END`.
    """
    device = source.device
    batch_size = len(source)
    max_lengths = (stretch * (source != PAD).sum(1)).ceil().long() + EXTRA_TOKENS
    best_tokens = source.new_full((batch_size, int(max_lengths.max())), PAD)
    best_scores = torch.full((batch_size,), -math.inf, device=device)
    num_ended = torch.zeros_like(max_lengths)

    # `active` lists the unfinished sentences. `memory`, `padding`, `tokens` and the caches have `beam` consecutive rows
    # for each of them, one for each hypothesis.
    active = torch.arange(batch_size, device=device)
    memory = network.encode(source).repeat_interleave(beam, 0)
    padding = (source == PAD).repeat_interleave(beam, 0)
    tokens = source.new_full((len(memory), 1), START)
    caches = Caches()
    # The summed log-probability of each hypothesis. They all start out equal, so only the first counts.
    scores = torch.full((batch_size, beam), -math.inf, device=device)
    scores[:, 0] = 0

    while len(active):
        # Score each continuation of each hypothesis: `[active, beam, vocabulary]`.
        length = tokens.size(1)
        must_end = max_lengths[active] == length
        states = network.decode(tokens[:, -1:], memory, padding, caches)[:, 0]
        log_probabilities = network.logits(states).log_softmax(1)
        log_probabilities[:, [PAD, UNKNOWN, START]] = -math.inf
        candidates = scores.unsqueeze(2) + log_probabilities.unflatten(0, (-1, beam))
        candidates[must_end, :, END + 1 :] = -math.inf
        vocabulary_size = candidates.size(2)
        first_rows = beam * torch.arange(len(active), device=device).unsqueeze(1)

        # A hypothesis ends only if `END` is among the sentence's `beam` best continuations. Record the best that does.
        top_scores, top_indices = candidates.flatten(1).topk(beam)
        is_ending = (top_indices % vocabulary_size == END) & top_scores.isfinite()
        mean_scores = (top_scores / length).masked_fill(~is_ending, -math.inf)
        ending_score, ending_rank = mean_scores.max(1, keepdim=True)
        ending_rows = first_rows + top_indices.gather(1, ending_rank) // vocabulary_size
        is_better = ending_score[:, 0] > best_scores[active]
        best_tokens[active[is_better], : length - 1] = tokens[ending_rows[is_better, 0], 1:]
        best_scores[active[is_better]] = ending_score[is_better, 0].float()
        num_ended[active] += is_ending.sum(1)

        # Continue each unfinished sentence with its `beam` best continuations other than `END`.
        candidates[:, :, END] = -math.inf
        continues = (num_ended[active] < beam) & ~must_end
        scores, top_indices = candidates[continues].flatten(1).topk(beam)
        parent_rows = (first_rows[continues] + top_indices // vocabulary_size).flatten()
        next_tokens = (top_indices % vocabulary_size).view(-1, 1)
        tokens = torch.cat([tokens[parent_rows], next_tokens], 1)
        active = active[continues]
        memory = memory[parent_rows]
        padding = padding[parent_rows]
        caches.select(parent_rows)
    return best_tokens
