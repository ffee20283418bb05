"""From the options that a user gave to all of a model's options, in a form that fits the machine's memory."""

from typing import NamedTuple

from hyperform.errors import InputError
from hyperform.learners import workload
from hyperform.learners.options import Options
from hyperform.learners.profile import Profile
from hyperform.options import OptionValues, flag
from hyperform.training.settings import FANOUT

# The options that the size of a model grows with.
_SIZES = "hidden", "layers", "kernel_size", "feed_forward", "forms", "rank", "trees", "batch_size", "ensemble", "splits"
# The estimate of memory is up to about this multiple of what a model takes.
_MOST_OVERESTIMATE = 1.5


class Planned(NamedTuple):
    options: Options
    why: str = "as asked"  # the graph is sampled, or is not


def plan_options(
    options_class: type[Options], model: str, profile: Profile, given: OptionValues, processes: int = 1
) -> Planned:
    """Resolve a model's options. Unless told, a graph is sampled if it is too large or if several processes train."""
    planned = Planned(options_class.resolve(model, profile, given))
    if planned.options.to_json().get("fanout") == 0 and "fanout" not in given and options_class.distributed:
        need = workload.total_memory(profile.problem, planned.options)
        room = workload.room(planned.options.device, need)
        why = f"as the whole needs about {need / 1e9:.1f} GB, and the limit is {room / 1e9:.1f} GB"
        if processes > 1:
            why = f"so that {processes} processes can divide it"
        sampling = {"fanout": FANOUT} if need > room or processes > 1 else {}
        planned = Planned(options_class.resolve(model, profile, given | sampling), why)
    check_fits(profile, planned.options, processes)
    return planned


def check_fits(profile: Profile, options: Options, processes: int) -> None:
    """Refuse a model that cannot run in so many processes, or in this machine's memory."""
    if processes > 1 and not options.distributed:
        raise InputError(f"{options.model} runs in one process, on all its threads. Choose another --model.")
    least = workload.model_memory(profile.problem, options) / _MOST_OVERESTIMATE
    most = sum(workload.capacities(options.device, least))
    if least > most:
        values = options.to_json()
        sizes = ", ".join(f"{flag(name)} {values[name]}" for name in _SIZES if values.get(name, 1) > 1)
        sample = ", or sample the graph with --fanout" if values.get("fanout") == 0 else ""
        raise InputError(
            f"{options.model} would need {least / 1e9:,.1f} GB of memory or more, and this machine has "
            f"{most / 1e9:,.1f}. Lower one of {sizes}{sample}."
        )
