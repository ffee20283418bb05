import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from pandas.testing import assert_frame_equal

import hyperform
from hyperform.training.progress import Progress
from tests.helpers import town

NODES, EDGES = town()
TABLES = {"nodes": NODES, "edges": EDGES}


def history(seed, out=None):
    return hyperform.fit(**TABLES, target="club", dropout=0.5, bins=0, epochs=12, seed=seed, out=out).history


def test_fits_in_two_threads_give_what_they_give_alone():
    alone, state = [history(1), history(2)], torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        for together, expected in zip(pool.map(history, [1, 2]), alone, strict=True):
            assert_frame_equal(together, expected, check_exact=True)
    assert torch.equal(torch.get_rng_state(), state)


def test_loading_and_predicting_leave_another_threads_fit_alone(tmp_path):
    alone = history(1, tmp_path)
    expected = hyperform.load(tmp_path).predict(**TABLES)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(history, 1)
        while not fit.done():
            assert_frame_equal(hyperform.load(tmp_path).predict(**TABLES), expected, check_exact=True)
    assert_frame_equal(fit.result(), alone, check_exact=True)


def test_each_thread_has_its_own_log_and_the_logger_is_left_as_it_was(capsys, caplog):
    log, turn = logging.getLogger("hyperform"), threading.Barrier(2, timeout=60)
    before = log.level, log.propagate, list(log.handlers)

    def second(verbose):
        with Progress(verbose):
            log.info("early, verbose %s", verbose)
            log.warning("warning, verbose %s", verbose)
            turn.wait()
            turn.wait()
            log.info("late, verbose %s", verbose)

    for verbose in (False, True):
        with ThreadPoolExecutor(1) as pool:
            # The first thread's block begins first and ends first, so the two are not nested.
            with Progress(True):
                other = pool.submit(second, verbose)
                turn.wait()
            turn.wait()
            other.result()
        assert (log.level, log.propagate, log.handlers) == before
    assert capsys.readouterr().err.splitlines() == [f"{word}, verbose True" for word in ("early", "warning", "late")]
    assert caplog.messages == ["warning, verbose False"]
