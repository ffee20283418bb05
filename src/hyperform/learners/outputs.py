"""The meaning of a supervised model's outputs: logits for classes, or standardised regression targets."""

import numpy as np
import torch
from torch import Tensor

from hyperform.data.targets import Targets
from hyperform.tasks.supervised.prediction import Prediction
from hyperform.training.inference import finite

# Outputs are decoded in float64, so many numbers at a time.
_NUMBERS_AT_ONCE = 2**22


def logits_of(targets: Targets, outputs: Tensor) -> Tensor:
    """`[items, targets, classes]`, with minus infinity where a target has fewer classes than the widest."""
    logits = outputs.unflatten(1, (len(targets.names), targets.width // len(targets.names)))
    counts = torch.tensor([len(classes) for classes in targets.classes], device=outputs.device)
    return logits.masked_fill(torch.arange(logits.size(2), device=outputs.device) >= counts[:, None], -torch.inf)


def decode(targets: Targets, outputs: Tensor) -> np.ndarray:
    """`[items, targets, classes]` probabilities, or `[items, targets]` values in the user's units."""
    outputs = outputs.detach().cpu().double()
    if targets.classes:
        return logits_of(targets, outputs).softmax(2).numpy()
    return outputs.numpy() * targets.scale + targets.mean


def to_prediction(targets: Targets, outputs: Tensor, name: str) -> Prediction:
    """Decode the outputs for some items of the data set `name`, and refuse any that are not numbers."""
    values = np.empty((len(outputs), *decode(targets, outputs[:0]).shape[1:]))
    rows_at_once = max(1, _NUMBERS_AT_ONCE // targets.width)
    for start in range(0, len(outputs), rows_at_once):
        values[start : start + rows_at_once] = decode(targets, outputs[start : start + rows_at_once])
    finite(torch.from_numpy(values.sum(tuple(range(1, values.ndim)))[:, None]), name)
    return Prediction(targets, values)
