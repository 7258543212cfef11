"""pystruct's one-slack SVM on pickled samples. It runs on Python 3.6."""

import json
import pickle
import sys
import time

import numpy as np
from pystruct.learners import OneSlackSSVM
from pystruct.models import EdgeFeatureGraphCRF

with open(sys.argv[1], "rb") as file:
    samples, labels = pickle.load(file)
X = [tuple(map(np.array, sample)) for sample in samples]
y = [np.array(sample_labels) for sample_labels in labels]
half = len(X) // 2

start = time.perf_counter()
svm = OneSlackSSVM(EdgeFeatureGraphCRF(inference_method="ad3"), C=0.1, tol=0.1, inference_cache=50)
svm.fit(X[:half], y[:half])
seconds = time.perf_counter() - start
is_correct = np.hstack(svm.predict(X[half:])) == np.hstack(y[half:])
primal, dual = svm.primal_objective_curve_[-1], svm.objective_curve_[-1]
print(
    json.dumps({"seconds": seconds, "primal": primal, "dual": dual, "accuracy": is_correct.mean()})
)
