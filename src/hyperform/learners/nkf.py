"""nkf: neural k-forms on the nodes' own features, with no message passing (Maggs et al., 2024)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hyperform.errors import InputError
from hyperform.learners.network.forms import FormOptions
from hyperform.learners.network.options import Shape
from hyperform.learners.options import Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from torch import nn

    from hyperform.learners.profile import Profile

_NETWORK: OptionValues = {"hidden": 64, "layers": 2, "dropout": 0.1}
_FORMS: OptionValues = {"k": ["0", "1"], "norms": ["l1"], "forms": 32, "form_kind": "low-rank", "rank": 4, "degree": 3}
_BY_KIND: dict[str, OptionValues] = {
    "molecules": {"hidden": 32, "layers": 1, "forms": 16},
    "paths": {"k": ["1"], "norms": ["sum", "l1"], "form_kind": "shared", "degree": 5, "lr": 0.01},
    "meshes": {"k": ["2"], "rank": 1, "degree": 1, "lr": 0.01, "batch_size": 16},
}
_FEW_ITEMS = 64
# The seconds of a step beside the forms' own.
_STEP_OVERHEAD = 5e-3


class NKFOptions(FormOptions):
    reads_edge_features = False

    @classmethod
    def network_defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        # With a step or two an epoch, patience runs out before the batch norm has found the integrals' means.
        small_batches = {"batch_size": 8} if len(profile.train) <= _FEW_ITEMS else {}
        return _NETWORK | _FORMS | small_batches | _BY_KIND.get(profile.kind, {})

    def build(self, shape: Shape) -> nn.Module:
        from hyperform.models import NKF

        readouts = self.readouts(shape.in_channels, shape.oriented)
        try:
            return NKF(
                shape.in_channels,
                self.hidden,
                shape.out_channels or 0,
                readouts,
                self.dropout,
                shape.graph_dim,
                num_layers=self.layers,
                **self.form_arguments(),
            )
        except ValueError as error:
            raise InputError(f"{error} On the command line that is --form-kind low-rank.") from error

    def memory(self, load: Workload) -> float:
        return self.memory_of_forms(load.features, self.layers, load)

    def work_of_step(self, load: Workload) -> float:
        return _STEP_OVERHEAD + self.work_of_forms(load)
