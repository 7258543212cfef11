"""The base class of the estimators: seeds, the check for a stale fit, and model files."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pgm_gaze.exceptions import InputError
from pgm_gaze.inference.registry import serialize_solver
from pgm_gaze.io import model_schema
from pgm_gaze.io.model_files import Header, NamedArrays, open_model, save_model
from pgm_gaze.io.text_files import PathLike


class StoredEstimator(BaseEstimator):
    """An estimator that is saved as arrays and a JSON header.

    A subclass implements `_export_state` and `_import_state`, and calls `_record_definition` at
    the start of `fit`.
    """

    MODEL_KIND: ClassVar[str]  # a key of `model_schema.PARAMETERS`
    DEFINING_PARAMETERS: ClassVar[tuple[str, ...]] = ()  # a change in one requires a new fit
    FITTED_ATTRIBUTE: ClassVar[str] = "weights_"  # the last one that `fit` sets
    seed: int
    random_state: int | np.random.RandomState | None

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file.

        Parameters
        ----------
        path : path-like
            An existing file is replaced only if it is a model of the same family.
        """
        self._check_fitted()
        parameters = {
            name: getattr(self, name) for name in model_schema.PARAMETERS[self.MODEL_KIND]
        }
        for name in "inference", "marginals":
            parameters[name] = parameters[name] and serialize_solver(parameters[name])
        parameters["seed"] = self._get_seed()
        header, arrays = self._export_state(parameters)
        save_model(path, self.MODEL_KIND, {"parameters": parameters, **header}, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path : path-like

        Returns
        -------
        estimator
            Fitted.
        """
        with open_model(path, cls.MODEL_KIND) as (header, arrays):
            return cls.from_stored(header, arrays)

    @classmethod
    def from_stored(cls, header: Header, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build a fitted estimator from the header and the arrays of an open model file."""
        model = cls(**header["parameters"])
        model._record_definition()
        model._import_state(header, arrays)
        return model

    def _export_state(self, parameters: dict[str, Any]) -> tuple[Header, NamedArrays]:
        """Return the fitted state, and replace any of `parameters` that JSON cannot represent."""
        raise NotImplementedError

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError

    def _get_seed(self) -> int:
        """Return `random_state` as an integer or, if it is None, `seed`."""
        random_state = getattr(self, "random_state", None)
        if random_state is None or isinstance(random_state, Integral):
            return self.seed if random_state is None else int(random_state)
        return int(check_random_state(random_state).randint(2**31))

    def _record_definition(self) -> None:
        self.definition_ = {name: getattr(self, name) for name in self.DEFINING_PARAMETERS}

    def _check_fitted(self) -> None:
        """Refuse a model that is unfitted, or whose defining parameters changed after `fit`."""
        check_is_fitted(self, self.FITTED_ATTRIBUTE)
        for name, value in getattr(self, "definition_", {}).items():
            if getattr(self, name) != value:
                raise InputError(f"the model was fitted with {name}={value!r}: fit it again")
