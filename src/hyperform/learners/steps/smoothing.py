"""Smoothing the classes of consecutive frames with a hidden Markov model."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from hyperform.ops.cpu.jit import kernel

# No frame's own evidence rules a class out, so that the forward and backward messages never vanish.
_MIN_LIKELIHOOD = 1e-12


class MarkovChain(NamedTuple):
    """How the classes of one target follow each other.

    Attributes:
        prior: `[classes]`, the head's mean probability of each class in training. Dividing a frame's probabilities
            by it leaves that frame's own evidence.
        transitions: `[classes, classes]`, the probability of each class in the frame after one of each class.
    """

    prior: np.ndarray
    transitions: np.ndarray

    @classmethod
    def fit(cls, sequences: Iterable[np.ndarray], logits: np.ndarray) -> Self:
        """Count the transitions in sequences of class indices, in which NaN is skipped.

        `logits` are the head's for a sample of the training frames. Each class also gets one more
        transition, spread over all classes, so that no order of classes is impossible.
        """
        class_count = logits.shape[1]
        counts = np.full((class_count, class_count), 1 / class_count)
        for sequence in sequences:
            classes = sequence[~np.isnan(sequence)].astype(int)
            np.add.at(counts, (classes[:-1], classes[1:]), 1)
        return cls(special.softmax(logits, axis=1).mean(0) + _MIN_LIKELIHOOD, counts / counts.sum(1, keepdims=True))

    def smooth(self, logits: np.ndarray, smoothing: float) -> np.ndarray:
        """Return `[frames, classes]` probabilities given the logits of all frames.

        The windows of nearby frames overlap, so `smoothing` frames count as one observation. At 0 nothing is smoothed.
        """
        if not smoothing:
            return special.softmax(logits, axis=1)
        likelihoods = special.softmax((logits - np.log(self.prior)) / smoothing, axis=1) + _MIN_LIKELIHOOD
        forward, backward = np.empty((2, *likelihoods.shape))
        _pass_messages(self.prior, self.transitions, likelihoods, forward)
        # The backward messages are the forward messages of the reversed chain.
        ones, reversed_transitions = np.ones(len(self.prior)), self.transitions.T.copy()
        _pass_messages(ones, reversed_transitions, likelihoods[::-1].copy(), backward)
        posterior = forward * likelihoods * backward[::-1]
        return posterior / posterior.sum(1, keepdims=True)


@kernel
def _pass_messages(first: np.ndarray, transitions: np.ndarray, likelihoods: np.ndarray, messages: np.ndarray) -> None:
    """Fill each row of `messages` with the probability of each class, up to a factor, given all the earlier frames."""
    frame_count, class_count = likelihoods.shape
    for state in range(class_count):
        messages[0, state] = first[state]
    for frame in range(1, frame_count):
        total = 0.0
        for state in range(class_count):
            messages[frame, state] = 0.0
            total += messages[frame - 1, state] * likelihoods[frame - 1, state]
        for previous in range(class_count):
            weight = messages[frame - 1, previous] * likelihoods[frame - 1, previous] / total
            for state in range(class_count):
                messages[frame, state] += weight * transitions[previous, state]
