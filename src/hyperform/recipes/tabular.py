"""What the models share that read one row of features for each item, and are fitted in one go."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from hyperform.data.dataset import Dataset
from hyperform.recipes.base import Recipe

if TYPE_CHECKING:
    from hyperform.training.loaders.rows import Rows
    from hyperform.training.loop import Epoch, ShowBar, Store
    from hyperform.data.preprocessing.preparation import Preparation


class TabularRecipe(Recipe):
    """Its network takes `x`, `[items, features]`, and gives logits or standardised amounts."""

    tasks: tuple[str, ...] = ("node", "graph")
    embeds = distributed = False

    def loader(self, dataset: Dataset, preparation: Preparation) -> Rows:
        from hyperform.training.loaders.rows import Rows

        return Rows(dataset, preparation)

    @abstractmethod
    def solve(self, network: Any, objective: Any, settings: Any) -> None:
        """Fit the network to a supervised objective's `loader.matrix` and `encoded` targets, in its `train` rows."""

    def fit(self, network: Any, objective: Any, settings: Any, store: Store | None, show: ShowBar) -> list[Epoch]:
        from hyperform.training.loop import State, copied

        if store and store.earlier:
            network.load_state_dict(store.earlier.best)
            return []
        self.solve(network, objective, settings)
        if store:
            store.keep(State([], copied(network.state_dict())))
        return []
