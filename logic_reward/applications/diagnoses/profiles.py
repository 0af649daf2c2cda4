"""A low-rank regression from a patient's history to the code rates of the next visit.

Most pairs of codes are too rare to estimate. Principal axes of the co-occurrence matrix pool the
evidence of codes that occur in the same patients.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logic_reward.applications.diagnoses.visits import Visits

_AXIS_COUNT = 32
# Added to each code's visit count, so that a rare code cannot dominate an axis.
_DAMPING = 100
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Profiles:
    """A linear model from a history to the rates of C codes, through A axes.

    The field names are the tensor names in saved models.

    Attributes:
        axes: [C, A] The embedding of each code.
        typical: [A] The mean embedding of a diagnosis.
        centre: [A + 2] The mean feature vector of a history.
        slopes: [A + 2, A] The coefficients from those features to the next visit's embedding.
    """

    axes: np.ndarray
    typical: np.ndarray
    centre: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(
        cls, visits: Visits, histories: Visits, visit_counts: np.ndarray, min_patients: int
    ) -> Profiles:
        """Fit the axes to `visits`, and the slopes to the `histories` of their returns.

        The axes can reproduce the matrix that they are computed from, so they read only the `[C]`
        suppressed `visit_counts` and the pairs of codes that `min_patients` patients share.
        """
        by_patient = visits.counts.sign()
        co_occurrence = by_patient.T @ by_patient
        co_occurrence = co_occurrence.multiply(co_occurrence >= min_patients)
        scale = (visit_counts > 0) * np.sqrt(
            len(visits.patient_indices) / (visit_counts + _DAMPING)
        )
        scaling = sparse.diags_array(scale)
        axes = _compute_principal_axes(scaling @ co_occurrence @ scaling) * scale[:, None]
        typical = visit_counts @ axes / max(visit_counts.sum(), 1)
        unfitted = cls(axes, typical, np.zeros(1), np.zeros(1))
        features = unfitted._compute_features(histories)
        centre = features.mean(axis=0)
        slopes = _fit_slopes(features - centre, visits.code_matrix[visits.returns] @ axes)
        return replace(unfitted, centre=centre, slopes=slopes)

    def predict_relative_change(self, histories: Visits) -> np.ndarray:
        """Return the `[N, C]` expected change in each code's rate, relative to its base rate."""
        embeddings = (self._compute_features(histories) - self.centre) @ self.slopes
        return embeddings.astype(np.float32) @ self.axes.T

    def _compute_features(self, histories: Visits) -> np.ndarray:
        counts = histories.counts
        sizes = counts.sum(axis=1)[:, None]
        # The unit is the standard error, so a long history has more weight than a short one.
        embeddings = (counts @ self.axes - sizes * self.typical) / np.sqrt(sizes)
        lengths = histories.lengths[:, None]
        return np.hstack([embeddings, np.log(lengths), np.log(sizes / lengths)])


def _compute_principal_axes(matrix: sparse.csr_array) -> np.ndarray:
    # scikit-learn is slow to import, and prediction does not need it.
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(matrix, _AXIS_COUNT, random_state=0)[0]


def _fit_slopes(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Regress `outputs` on centred `inputs`, shrinking singular values by the noise level."""
    row_count, input_count = inputs.shape
    outputs = outputs - outputs.mean(axis=0)
    variances, directions = np.linalg.eigh(inputs.T @ inputs / row_count)
    whitening = directions / np.sqrt(variances.clip(min=0) + _RIDGE)
    left, values, right = np.linalg.svd((inputs @ whitening).T @ outputs / row_count, False)
    # This is the largest singular value of a random matrix of the same shape.
    noise_level = 2 * np.sqrt(input_count / row_count) * outputs.std()
    return whitening @ left * np.sqrt((values**2 - noise_level**2).clip(min=0)) @ right
