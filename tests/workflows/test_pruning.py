import pytest

from hyperform.workflows.tune.pruning import is_below_median, is_significantly_worse

# Three trials stopped early, and only the best went on.
OTHER_TRIALS = [{5: 0.5, 10: 0.6}, {5: 0.7}, {5: 0.6, 10: 0.8}, {5: 0.4, 10: 0.5, 15: 0.9, 20: 0.9}]


@pytest.mark.parametrize(("epoch", "median"), [(5, 0.55), (10, 0.65), (20, 0.75), (500, 0.75)])
def test_trials_that_stopped_early_still_count_in_the_median(epoch, median):
    assert is_below_median(median - 0.01, epoch, OTHER_TRIALS)
    assert not is_below_median(median + 0.01, epoch, OTHER_TRIALS)


def test_a_tie_or_too_few_other_trials_prune_nothing():
    assert not is_below_median(0.7, 5, [{5: 0.7}] * 4)
    assert not is_below_median(0.0, 20, [*OTHER_TRIALS[:3], {}])


@pytest.mark.parametrize(
    ("gains", "pruned"),
    [
        ([-9, -9], False),
        ([-1, -1, -1], True),
        ([0, 0, 0], False),
        ([1, 2, 3], False),
        # The standard error of each is 1, and the tables have 2.353 for three degrees of freedom.
        ([0.7, -3.3, -3.3, -3.3], False),
        ([0.6, -3.4, -3.4, -3.4], True),
    ],
)
def test_a_trial_is_behind_only_beyond_the_noise_of_its_splits(gains, pruned):
    assert is_significantly_worse(gains) == pruned
