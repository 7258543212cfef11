"""AttributeClassifier as a scikit-learn estimator."""

import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import estimator_checks

import pgm_gaze as pg


@pytest.fixture(scope="module")
def data():
    return pg.sample_attributes(48)[::2]


# The other checks fit on a numeric matrix, which is not a valid input.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_tags_renamed,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_estimator_passes_scikit_learn_check(check):
    check("AttributeClassifier", pg.AttributeClassifier())


def test_classes_match_one_vs_rest_classifier(data):
    model = pg.AttributeClassifier("wi").fit(data)
    predictions = model.predict(data)
    reference = OneVsRestClassifier(LogisticRegression()).fit(predictions, predictions)
    assert model.classes_.tolist() == reference.classes_.tolist() == [0, 1]
    assert model.predict_proba(data).shape == reference.predict_proba(predictions).shape


def test_random_state_replaces_seed(data, working_directory):
    def fit_template(**options):
        return pg.AttributeClassifier("r", **options).fit(data).templates_["open"].tolist()

    assert fit_template(seed=1, random_state=7) == fit_template(seed=7) != fit_template(seed=1)
    first, second = (fit_template(random_state=np.random.RandomState(3)) for _ in range(2))
    assert first == second != fit_template()


def test_pickle_preserves_predictions(data):
    model = pg.AttributeClassifier("wi").fit(data)
    restored = pickle.loads(pickle.dumps(model))
    assert np.array_equal(restored.predict_proba(data), model.predict_proba(data))


def test_failed_fit_leaves_estimator_unfitted(data):
    model = pg.AttributeClassifier("wi")
    with pytest.raises(pg.InputError, match="no attribute can be fitted"):
        model.fit(data.replace_labels(np.ones_like(data.labels)))
    assert not hasattr(model, "classes_")
    with pytest.raises(NotFittedError):
        model.predict(data)
