import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hyperform.estimators import FormClassifier, FormRegressor, FormTransformer
from tests.helpers import waves


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [FormClassifier, FormRegressor, FormTransformer])
def test_the_checks_of_scikit_learn(kind):
    results = check_estimator(kind(n_forms=256), on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("shape", ["cube", "table", "ragged"])
def test_each_shape_goes_through_cross_validation_and_a_search(shape):
    cases, rates = waves()
    ragged = [case[:, : 30 + number % 11] for number, case in enumerate(cases)]
    cases = {"cube": cases, "table": cases[:, 0], "ragged": ragged}[shape]
    labels = np.where(rates > 2, "fast", "slow")
    assert cross_val_score(FormClassifier(256), cases, labels, cv=3).mean() > 0.85
    search = GridSearchCV(FormRegressor(), {"n_forms": [1, 512]}, cv=3).fit(cases, rates)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_score_ > 0.9
    pipeline = make_pipeline(FormTransformer(256), StandardScaler(), LogisticRegression()).fit(cases[:40], labels[:40])
    assert pickle.loads(pickle.dumps(pipeline)).score(cases[40:], labels[40:]) > 0.75


def test_units_and_padding_change_nothing():
    cases, _ = waves()
    padded = np.pad(cases * [[1e6], [1e-6]] + [[5], [1]], ((0, 0), (0, 0), (0, 7)), constant_values=np.nan)
    plain, other = (FormTransformer(64).fit_transform(each) for each in (cases, padded))
    np.testing.assert_allclose(plain**2, other**2, atol=1e-2)


def test_other_channels_are_refused():
    cases, rates = waves()
    with pytest.raises(ValueError, match="1 channels, but FormRegressor was fitted on 2"):
        FormRegressor(16).fit(cases, rates).predict(cases[:, :1])


@pytest.mark.parametrize(
    ("kind", "method"), [(FormClassifier, "predict_proba"), (FormRegressor, "predict"), (FormTransformer, "transform")]
)
def test_no_case_depends_on_the_others_in_its_call(kind, method):
    cases, rates = waves(30)
    cases[0, 0, 3] = -9999
    predict = getattr(kind(256).fit(cases, rates > 2), method)
    odd = [cases[1, :, :1], cases[2, :, :2], cases[3] * 1e30, np.tile(cases[4], 20), cases[5] * [[1], [np.nan]]]
    mixed = [*odd, cases[0], cases[6], np.where(np.arange(40) < 3, np.nan, cases[7])]
    alone = np.concatenate([predict([case]) for case in mixed])
    np.testing.assert_allclose(predict(mixed), alone, atol=1e-9)
    np.testing.assert_allclose(predict(mixed[::-1])[::-1], alone, atol=1e-9)


def test_the_forms_load_neither_torch_nor_pyg():
    program = """
import sys
import numpy as np
from hyperform.estimators import FormClassifier, FormRegressor, FormTransformer
X, y = np.random.default_rng(0).normal(size=(8, 2, 20)), np.arange(8) % 2
FormClassifier(64).fit(X, y).predict(X), FormRegressor(64).fit(X, y).predict(X), FormTransformer(64).fit_transform(X)
print(*{"torch", "torch_geometric"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("n_jobs", [2, -1, None])
def test_the_number_of_jobs_changes_no_prediction(n_jobs):
    X, y = np.random.default_rng(0).normal(size=(30, 400)), np.arange(30) % 3
    expected = FormClassifier(1024, n_jobs=1).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(FormClassifier(1024, n_jobs=n_jobs).fit(X, y).predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("what_decides", ["shape", "level"])
def test_leave_one_out_chooses_whether_each_case_is_scaled(what_decides):
    random, y, time = np.random.default_rng(0), np.arange(240) % 2, np.linspace(0, 1, 60)
    X = np.sin(2 * np.pi * (3 * time + random.uniform(size=(240, 1)))) + random.normal(0, 0.1, (240, 60))
    if what_decides == "shape":
        X = np.where(y[:, None], X, np.tanh(3 * X)) * 10 ** random.uniform(-3, 2, (240, 1))
    else:
        X += y[:, None]
    assert FormClassifier(1024).fit(X[:20], y[:20]).score(X[20:], y[20:]) > 0.97
