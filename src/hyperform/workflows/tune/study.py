"""Creating a study in a folder, or opening the one that is there.

A stored study continues with the options and the search space that it began with. They are recorded, with a digest of
its data, in the study's user attribute "facts".
"""

from collections.abc import Collection
from pathlib import Path

import optuna
from filelock import FileLock
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.study import StudyDirection

from hyperform.data.dataset import Dataset
from hyperform.errors import InputError
from hyperform.learners.defaults import defaults_for
from hyperform.options import OptionValues
from hyperform.runs import store
from hyperform.runs.migrate import FORMAT_VERSION
from hyperform.runs.migrate.folders import note_on_reading
from hyperform.runs.migrate.options import upgrade_study
from hyperform.runs.plan import Plan, first_conflict, make_plan, task_for
from hyperform.workflows.tune.space import SearchSpace, search_space

# The subfolder of lock files, and the file in which Optuna stores the trials.
LOCKS = ".locks"
_JOURNAL = "study.jsonl"
_STUDY_NAME = "hyperform"


def study_lock(out: Path) -> FileLock:
    """Return the lock that the processes of one study hold while they read and change it."""
    return FileLock(out / LOCKS / "study")


def open_study(dataset: Dataset, given: OptionValues, out: Path) -> tuple[optuna.Study, Plan, SearchSpace]:
    """Create a study in `out`, or open the one that is there. Return it with its plan and its search space."""
    planned = None
    if not ((out / LOCKS).is_dir() or (out / _JOURNAL).exists()):
        # A new study is planned before its folder is made, so that a mistake in the options leaves nothing behind.
        planned = _plan_new_study(dataset, given)
        # Another process may have begun the study in the meantime.
        if not (out / LOCKS).is_dir():
            store.check_free(out)
    (out / LOCKS).mkdir(parents=True, exist_ok=True)
    with study_lock(out):
        storage = _open_journal(out / _JOURNAL)
        if optuna.get_all_study_names(storage):
            study = optuna.load_study(study_name=_STUDY_NAME, storage=storage)
            if "facts" in study.user_attrs:
                plan, space = _plan_stored_study(study, dataset, given, out)
                return study, plan, space
        plan, space = planned or _plan_new_study(dataset, given)
        return _create_study(storage, plan, space), plan, space


def _open_journal(path: Path) -> JournalStorage:
    try:
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _create_study(storage: JournalStorage, plan: Plan, space: SearchSpace) -> optuna.Study:
    """Create the study, and record its facts."""
    direction = StudyDirection.MAXIMIZE if plan.task.metrics[plan.options.metric] else StudyDirection.MINIMIZE
    study = optuna.create_study(storage=storage, study_name=_STUDY_NAME, direction=direction, load_if_exists=True)
    facts = {
        "format_version": FORMAT_VERSION,
        "data": plan.task.digest(plan.problem),
        "searched": list(space),
        "options": {name: value for name, value in plan.options.to_json().items() if name not in (*space, "device")},
    }
    study.set_user_attr("facts", facts)
    return study


def _plan_new_study(dataset: Dataset, given: OptionValues) -> tuple[Plan, SearchSpace]:
    """Return the plan and the search space of a new study, or raise an InputError if there is nothing to search."""
    task = task_for(dataset, given)
    has_splits = "splits" in task.scoring_options and given.get("split") != "kfold"
    model = defaults_for(dataset.layout.kind, task.name).tuned
    plan = make_plan(dataset, ({"splits": 1} if has_splits else {}) | given, default_model=model)
    space = search_space(plan, given)
    if space:
        return plan, space
    if search_space(plan, given=()):
        raise InputError(f"Every setting that tune searches for {plan.options.model} is given. Leave some out.")
    raise InputError(f"{plan.options.model} has no setting that tune searches here. Use train.")


def _plan_stored_study(
    study: optuna.Study, dataset: Dataset, given: OptionValues, out: Path
) -> tuple[Plan, SearchSpace]:
    """Return the plan and the search space of a stored study. Raise an InputError if the data or options differ."""
    facts = upgrade_study(study.user_attrs["facts"])
    if facts["format_version"] > FORMAT_VERSION:
        raise InputError(f"{out} is from a later hyperform. Upgrade hyperform.")
    advice = "Repeat its command, or choose another --out."
    fixed = facts["options"]
    if searched := [name for name in given if name in facts["searched"]]:
        raise InputError(f"{out} holds a study that searches {searched[0]}. {advice}")
    if name := first_conflict(given, fixed):
        raise InputError(f"{out} holds a study with {name} = {fixed.get(name)}. {advice}")
    plan = make_plan(dataset, fixed | {name: value for name, value in given.items() if name == "device"})
    if plan.task.digest(plan.problem) != facts["data"]:
        note = note_on_reading(facts["format_version"])
        raise InputError(f"{out} holds a study with other data or splits. {advice}{note}")
    return plan, _stored_space(study, plan, facts["searched"])


def _stored_space(study: optuna.Study, plan: Plan, searched: Collection[str]) -> SearchSpace:
    """Recover a study's search space. Its facts only name the searched options, but its trials hold their ranges."""
    space = search_space(plan, given=())
    for trial in study.get_trials(deepcopy=False):
        for name, distribution in trial.distributions.items():
            if isinstance(distribution, CategoricalDistribution):
                space[name] = list(distribution.choices)
            elif isinstance(distribution, FloatDistribution):
                space[name] = (distribution.low, distribution.high)
    return {name: space[name] for name in searched if name in space}
