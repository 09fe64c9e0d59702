"""Two-stage least squares and LIML from cross products, with cluster-robust influence values.

The columns are (controls, instruments, regressors, outcomes). A variable is a vector of weights
on those columns, so nothing here needs the rows again.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from audit.core.arrays import Array
from audit.stats.estimate import Clusters, Estimate, Sums, effective_clusters


def cross_products(
    controls: Array, instruments: Array, regressors: Array, outcomes: Array, clusters: Clusters
) -> Sums:
    """`controls` must hold the constant. A row of zeros adds nothing."""
    columns = np.hstack([controls, instruments, regressors, outcomes], dtype=float)
    if clusters.weights is not None:
        columns *= np.sqrt(clusters.weights)[:, None]
    left = sparse.coo_matrix(columns[:, : -outcomes.shape[1]])
    cells = clusters.codes[left.row] * left.shape[1] + left.col
    spread = sparse.csr_matrix(
        (left.data, (cells, left.row)), (clusters.count * left.shape[1], len(columns))
    )
    return {
        "gram": columns.T @ columns,
        "by_cluster": (spread @ columns).reshape(clusters.count, left.shape[1], -1),
    }


class IVSystem:
    def __init__(self, sums: Sums, controls: int, instruments: int, regressors: int) -> None:
        self._gram = sums["gram"]
        self._by_cluster = np.ascontiguousarray(np.moveaxis(sums["by_cluster"], 2, 0))
        self.rows = round(self._gram[0, 0])
        self.clusters = effective_clusters(self._by_cluster[0, :, :1])
        columns = np.eye(len(self._gram))
        exogenous = self.orthonormal(columns[:, :controls])
        columns -= exogenous @ self.inner(exogenous, columns)
        _, excluded, self.regressors, self.outcomes = np.split(
            columns, np.cumsum([controls, instruments, regressors]), axis=1
        )
        self.instruments = self.orthonormal(excluded)
        """An orthonormal basis. Like the regressors and outcomes, it is net of the controls."""
        self._with_instruments = self.instruments.T @ self._gram
        self.count = int(self.instruments.shape[1])
        self.residual_df = self.rows - self.count - int(exogenous.shape[1])

    def inner(self, left: Array, right: Array) -> Array:
        return np.asarray(left.T @ (self._gram @ right))

    def cluster_inner(self, left: Array, right: Array) -> Array:
        """Clusters by the variables in `left`, none of which may involve an outcome."""
        columns, clusters, width = self._by_cluster.shape
        # A variable involves one or two of the outcomes, however many there are.
        used = np.flatnonzero(right)
        mix = sparse.csr_matrix((right[used], used, [0, len(used)]), (1, columns))
        products = (mix @ self._by_cluster.reshape(columns, -1)).reshape(clusters, width)
        return np.asarray(products @ left[:width])

    def orthonormal(self, variables: Array) -> Array:
        size, directions = np.linalg.eigh(self.inner(variables, variables))
        kept = size > 1e-10 * max(self.rows, 1)
        return np.asarray(variables @ (directions[:, kept] / np.sqrt(size[kept])))

    def moments(self, variables: Array) -> Array:
        return np.asarray(self._with_instruments @ variables)

    def project(self, variables: Array) -> Array:
        return np.asarray(self.instruments @ self.moments(variables))

    def moment_covariance(self, residual: Array) -> Array:
        sums = self.cluster_inner(self.instruments, residual)
        return np.asarray(sums.T @ sums)

    @cached_property
    def fitted_basis(self) -> Array:
        """An orthonormal basis of the first stage's fitted values."""
        return self.orthonormal(self.project(self.regressors))

    @property
    def has_full_rank(self) -> bool:
        return bool(self.fitted_basis.shape[1] == self.regressors.shape[1])

    def weakest_direction(self, variables: Array) -> tuple[float, Array]:
        """The mix of `variables` that the instruments explain least, after its R-squared."""
        basis = self.orthonormal(variables)
        explained = self.moments(basis)
        r_squared, mixes = np.linalg.eigh(explained.T @ explained)
        return float(r_squared[0]), basis @ mixes[:, 0]

    def fit(self, outcome: Array, liml: bool = False) -> tuple[Estimate, Array]:
        """The k-class estimate (X'(I - kM)X)^-1 X'(I - kM)y and its residual; k = 1 is 2SLS."""
        kappa = 1.0
        if liml:
            kappa = 1 / (1 - self.weakest_direction(np.column_stack([self.regressors, outcome]))[0])
        fitted = self.project(self.regressors)
        weights = (1 - kappa) * self.regressors + kappa * fitted
        bread = np.linalg.inv(self.inner(weights, self.regressors))
        value = bread @ self.inner(weights, outcome)
        residual = outcome - self.regressors @ value
        return self.estimate(value, self.cluster_inner(fitted @ bread, residual)), residual

    def instrumented(self, outcome: Array) -> Estimate:
        """2SLS's fitted values in `fitted_basis`, scaled so that their length is their RMS.

        These stay well measured when the coefficients are not.
        """
        return self.movement(self.fitted_basis / np.sqrt(self.rows), outcome)

    def movement(self, directions: Array, variable: Array) -> Estimate:
        """The variable's inner products with some mixes of the instruments."""
        noise = self.cluster_inner(directions, variable - self.project(variable))
        return self.estimate(self.inner(directions, variable), noise)

    def estimate(self, value: Array, influence: Array) -> Estimate:
        return Estimate(value, influence, np.repeat(self.clusters, len(value)))
