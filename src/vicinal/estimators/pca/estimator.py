"""Principal component analysis with scikit-learn's interface."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA as ReferencePCA
from sklearn.decomposition._pca import _infer_dimension  # Minka's estimate has no public name
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_unmasked
from vicinal.base.errors import InputError
from vicinal.estimators.inputs import plain_rows
from vicinal.estimators.parameters import store_parameters
from vicinal.learning.pca.centering import block_slices, difference, project, whitened
from vicinal.learning.pca.solvers import TOLERANCE, Decomposition, decompose

_SOLVERS = {
    "auto": "auto",
    "full": "svd",
    "covariance_eigh": "covariance",
    "arpack": "randomized",
    "randomized": "randomized",
}
_ARPACK_TOLERANCE = 1e-12


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Keep the axes through the mean that leave the least squared reconstruction error.

    A drop-in for `sklearn.decomposition.PCA`, whose documentation describes the parameters and
    attributes that are not listed here. Rows may be of any real type, sparse, or in a memory map,
    which is read in blocks.

    Parameters
    ----------
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}
        The solver to try first. If it loses a variance to rounding, the SVD takes over. The exact
        solvers refuse data that has over 20,000 rows and over 20,000 columns.
    tol : float
        The relative error in each variance at which iteration stops. 0 means 1e-3, or 1e-12 for
        "arpack".
    random_state : int or RandomState, optional
        Where iteration starts. None is the seed 0, so a fit is repeatable.
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        Accepted and unused: X is never changed, and iteration runs until it meets `tol`.

    Attributes
    ----------
    solver_ : {"covariance", "gram", "svd", "randomized"}
        The solver used. Only the last is approximate. The first two give each variance to about 11
        digits in a small job, and in a large one to at least 6, or 4 for float32 rows.

    Notes
    -----
    The other differences from scikit-learn:

    - A large offset does not swamp the variance, so the fitted attributes are always float64.
    - A direction that rounding could explain has a variance of exactly 0, and whitens to 0.
    - Each component's largest loading is positive. Among loadings within 0.01% of it the first
      decides, so reordering the rows does not flip a sign.
    - Near 1e200 or 1e-200, float64 cannot hold the variances. Use `singular_values_`.
    - Whitening does not change `score` or `get_covariance`.

    Examples
    --------
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> pca = PCA(0.95).fit(X)
    >>> pca.components_.round(6), pca.explained_variance_.round(6)
    (array([[0.6, 0.8]]), array([25.]))
    >>> pca.inverse_transform(pca.transform([[9, 12]])).round(6)
    array([[ 9., 12.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = ReferencePCA._parameter_constraints

    _null_spread = float(np.finfo(float).eps)  # a pickle from 0.3.0 has none of its own

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        store_parameters(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of X. y is ignored."""
        self._validate_params()
        rows = self._checked(X, reset=True)
        found = self._decompose(rows)
        self.n_samples_, self.n_components_ = rows.shape[0], len(found.components)
        self.mean_, self.components_, self.solver_ = found.mean, found.components, found.solver
        self.explained_variance_, self.explained_variance_ratio_ = found.variances, found.shares
        n_left = max(1, min(rows.shape) - self.n_components_)
        self._noise_spread = found.rest_spread / np.sqrt(n_left)
        self._null_spread = _null_spread(found, rows.dtype)
        with np.errstate(over="ignore", under="ignore"):
            self.singular_values_ = found.spreads * np.sqrt(self.n_samples_ - 1)
            self.noise_variance_ = float(self._noise_spread**2)
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """Project the rows on the components, in float32 if X is, and otherwise in float64."""
        if not hasattr(self, "components_"):
            check_is_fitted(self, "components_")
        rows = self._checked(X, reset=False)
        axes = whitened(self.components_, self._spreads) if self.whiten else self.components_
        is_single = rows.dtype == np.float32
        projected = project(rows, self.mean_, axes, np.float32 if is_single else np.float64)
        if sparse.issparse(rows) or not np.isfinite(projected[:, :1]).all():
            assert_all_finite(rows, input_name="X")
        return projected

    def inverse_transform(self, X: Any) -> NDArray[Any]:
        """Map the output of `transform` back to the original columns."""
        check_is_fitted(self, "components_")
        check_unmasked(X=X)
        projected = check_array(X, dtype=[np.float64, np.float32], ensure_min_features=0)
        if projected.shape[1] != self.n_components_:
            raise InputError(
                f"X has {projected.shape[1]:,} columns, but PCA kept {self.n_components_:,} "
                "components. Give what transform returned."
            )
        axes = self.components_ * self._spreads[:, None] if self.whiten else self.components_
        rows = projected @ axes.astype(projected.dtype, copy=False)
        rows += self.mean_
        return rows

    def score_samples(self, X: Any) -> Floats:
        """Each row's log-likelihood under probabilistic PCA.

        A direction with no variance gets one the size of rounding. So once the components reach
        the rank of the data, a row in their span scores very high and any other very low.
        """
        check_is_fitted(self, "components_")
        rows = self._checked(X, reset=False)
        assert_all_finite(rows, input_name="X")
        n_left = self.n_features_in_ - self.n_components_
        spreads = np.append(self._spreads, np.full(n_left, self._noise_spread))
        spreads[spreads == 0] = self._null_spread
        squares = np.empty(rows.shape[0])
        for span in block_slices(*rows.shape):
            block = rows[span].toarray() if sparse.issparse(rows) else rows[span]
            centered = difference(block, self.mean_)
            projected = centered @ self.components_.T
            with np.errstate(over="ignore"):
                squares[span] = np.square(projected / spreads[: self.n_components_]).sum(axis=1)
                if n_left:
                    centered -= projected @ self.components_
                    squares[span] += np.square(centered / spreads[-1]).sum(axis=1)
        return -0.5 * (squares + len(spreads) * np.log(2 * np.pi)) - np.log(spreads).sum()

    def score(self, X: Any, y: Any = None) -> float:
        """The rows' mean log-likelihood."""
        return float(self.score_samples(X).mean())

    def get_covariance(self) -> Floats:
        """The covariance matrix of the probabilistic model, whatever `whiten` is."""
        check_is_fitted(self, "components_")
        return self._with_eigenvalues(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> Floats:
        """The inverse of `get_covariance`, or its pseudoinverse if it is singular."""
        check_is_fitted(self, "components_")
        variances = np.append(self.explained_variance_, self.noise_variance_)
        inverses = 1 / np.where(variances > 0, variances, np.inf)
        return self._with_eigenvalues(inverses[:-1], inverses[-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _spreads(self) -> Floats:
        return self.singular_values_ / np.sqrt(self.n_samples_ - 1)

    def _with_eigenvalues(self, along_axes: Floats, elsewhere: float) -> Floats:
        matrix = (self.components_.T * (along_axes - elsewhere)) @ self.components_
        return matrix + elsewhere * np.eye(len(matrix))

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Neither convert nor scan the rows. NaN and infinity show in the results."""
        # scikit-learn has the words for a fit on one row.
        if (rows := plain_rows(self, X, reset=reset)) is not None and len(rows) > reset:
            return rows
        check_unmasked(X=X)
        options = {"accept_sparse": "csr", "ensure_min_samples": 2 if reset else 1}
        rows = validate_data(self, X, reset=reset, ensure_all_finite=False, **options)
        return rows if rows.dtype.kind in "biuf" else check_array(rows, dtype=np.float64)

    def _decompose(self, rows: Any) -> Decomposition:
        wanted, seed = self.n_components, self.random_state or 0
        if wanted == "mle" and rows.shape[0] < rows.shape[1]:
            raise InputError(
                "n_components='mle' needs at least as many rows as columns. Give a number instead."
            )
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        found = decompose(
            rows,
            min(rows.shape) if wanted is None or isinstance(wanted, str) else wanted,
            solver=_SOLVERS[self.svd_solver],
            tolerance=self.tol or (_ARPACK_TOLERANCE if self.svd_solver == "arpack" else TOLERANCE),
            seed=int(seed),
        )
        if wanted != "mle":
            return found
        if not found.spreads.all():  # the likelihood has no maximum, and the rank is plain
            return found.leading(max(1, int(np.count_nonzero(found.spreads))))
        variances = (found.spreads / found.spreads[-1]) ** 2
        return found.leading(max(1, int(_infer_dimension(variances, rows.shape[0]))))


def _null_spread(found: Decomposition, dtype: np.dtype[Any]) -> float:
    """A standard deviation above the rows' rounding, and below any noise with fewer components."""
    step = float(np.finfo(dtype if dtype.kind == "f" and dtype.itemsize < 8 else float).eps)
    rounding = step**0.5 * found.total_spread + step * np.abs(found.mean).sum()
    least = found.spreads.min(initial=np.inf, where=found.spreads > 0) / len(found.mean) ** 0.5
    return float(min(rounding, least) or np.finfo(float).tiny)
