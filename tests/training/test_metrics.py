"""Scores, against scikit-learn's, eagerly and in a static step."""

import numpy as np
import pytest
from sklearn import metrics

import to_static as ts

_rng = np.random.default_rng(0)
SCORES, CLASSES = _rng.random((60, 4), "float32"), _rng.integers(0, 4, (60, 1))
CHANCES, TRUTH = SCORES[:, 1].round(1), CLASSES[:, 0] % 2
CASES = {
    "accuracy": (
        lambda: ts.metric.Accuracy((1, 2)),
        (SCORES, CLASSES),
        [metrics.top_k_accuracy_score(CLASSES[:, 0], SCORES, k=k) for k in (1, 2)],
    ),
    "precision": (ts.metric.Precision, (CHANCES, TRUTH), metrics.precision_score(TRUTH, CHANCES >= 0.5)),
    "recall": (ts.metric.Recall, (CHANCES, TRUTH), metrics.recall_score(TRUTH, CHANCES > 0.5)),
    "auc": (ts.metric.Auc, (np.stack([1 - CHANCES, CHANCES], 1), TRUTH), metrics.roc_auc_score(TRUTH, CHANCES)),
}


@pytest.mark.parametrize("is_static", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_scores_add_up_over_batches(case, is_static):
    make, arrays, expected = CASES[case]
    score = make()

    def step(x, y):
        given = score.compute(x, y)
        score.update(*(given if isinstance(given, tuple) else [given]))

    step = ts.to_static(step) if is_static else step
    for _ in range(2):
        score.reset()
        for start in range(0, 60, 20):
            step(*(ts.to_tensor(x[start : start + 20]) for x in arrays))
        np.testing.assert_allclose(score.accumulate(), expected)
    assert not is_static or step.cache_info().misses == 1


def test_accuracy_of_one_batch():
    found = ts.metric.accuracy(ts.to_tensor(SCORES), ts.to_tensor(CLASSES), k=2)
    assert found.shape == [] and found.item() == pytest.approx(CASES["accuracy"][2][1])
