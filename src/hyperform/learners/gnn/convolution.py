"""The options of HKConv, which hkn and the published networks share."""

from typing import Literal

from pydantic import Field

from hyperform.learners.network.options import NetworkOptions, Shape
from hyperform.options import OptionValues


class ConvolutionOptions(NetworkOptions):
    kernel_size: int = Field(4, ge=1, le=256, description="The number of kernel points. Default: 4.")
    kernel: Literal["optimal", "random", "trainable"] = Field("optimal", description="How kernel points are placed.")
    correlation: Literal["self", "point"] = Field(
        "self",
        description="Compare a kernel point with the mapped neighbour (self) or its relative position (point).",
    )
    aggr: Literal["mean", "attention", "gin"] = Field(
        "mean", description="How the messages from a node's neighbours are combined."
    )
    direct: bool | None = Field(
        None,
        description="Map each neighbour's own position, in place of its position relative to the node. That is the "
        "default of hkn on nodes, and on graphs without features.",
    )

    def convolution_arguments(self, shape: Shape) -> OptionValues:
        """The keyword arguments of `HKConv`."""
        return {
            "kernel_size": self.kernel_size,
            "kernel": self.kernel,
            "correlation": self.correlation,
            "aggr": self.aggr,
            "edge_dim": shape.edge_dim,
            "relative": not self.direct,
        }

    @property
    def matrices_per_layer(self) -> int:
        return self.kernel_size + (2 if self.aggr == "gin" else 0)

    def remarks(self) -> list[str]:
        remarks = ["direct"] if self.direct else []
        return remarks if self.kernel == "optimal" else [*remarks, f"{self.kernel} kernel points"]
