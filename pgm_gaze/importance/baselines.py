"""The four baselines of Vedantam (2014)."""

import numpy as np

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.scenes.collection import Scenes

INSTANCE_PRIOR = "instance prior"


def predict_untrained_baselines(test: Scenes) -> dict[str, Bools]:
    """Predict that no object is important, and that exactly the people are.

    Parameters
    ----------
    test : Scenes

    Returns
    -------
    dict of str to ndarray of shape (n_objects,)
        The second baseline is called "Mike and Jenny" if they are the only people.
    """
    is_person = test.is_person()
    is_clipart = is_person.any() and (test.encode("name", ["mike", "jenny"]) >= 0)[is_person].all()
    return {
        "never": np.zeros_like(is_person),
        "Mike and Jenny" if is_clipart else "people": is_person,
    }


def predict_baselines(train: Scenes, labels: Bools, test: Scenes) -> dict[str, Bools]:
    """Predict with the untrained baselines, and with each category's and name's majority label.

    An unseen name falls back on its category, and an unseen category on all objects.

    Parameters
    ----------
    train : Scenes
    labels : ndarray of shape (n_train_objects,)
    test : Scenes

    Returns
    -------
    dict of str to ndarray of shape (n_test_objects,)
    """

    def predict_majority(column: str, fallback: Bools) -> Bools:
        train_codes, values = train.get_codes(column)
        majority = np.bincount(train_codes, labels) > np.bincount(train_codes) / 2
        test_codes = test.encode(column, values)
        return np.where(test_codes >= 0, majority[test_codes], fallback)

    by_category = predict_majority("category", np.full(len(test.objects), labels.mean() > 0.5))
    return {
        **predict_untrained_baselines(test),
        "category prior": by_category,
        INSTANCE_PRIOR: predict_majority("name", by_category),
    }
