"""MT implemented directly: for each template, mask the images, describe them, and fit an SVM."""

from functools import cache

import numpy as np
from scipy import fft, ndimage
from skimage.color import rgb2gray
from skimage.feature import hog
from skimage.transform import resize
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from pgm_gaze.vision.hog_gist import build_gist_filters


def compute_gist(grey):
    logs = np.log1p(np.pad(255 * resize(grey, (120, 120)), 12, "symmetric"))
    detail = logs - ndimage.gaussian_filter(logs, 7)
    detail /= 0.2 + np.sqrt(ndimage.gaussian_filter(detail**2, 7))
    energies = np.abs(fft.ifft2(fft.fft2(detail) * build_gist_filters(144)))[:, 12:-12, 12:-12]
    return energies.reshape(32, 4, 30, 4, 30).mean(axis=(2, 4)).ravel()


def compute_descriptor(grey):
    parts = hog(grey, pixels_per_cell=(14, 14), cells_per_block=(2, 2)), compute_gist(grey)
    return np.hstack([normalize([part])[0] for part in parts]) / 2**0.5


def predict_plain_mt(images, labels, gaze, first_test):
    """Predict each attribute for each test image. `gaze` has points in fractions of the image."""
    greys = [resize(rgb2gray(image), (210, 210)).astype(np.float32) for image in images]
    get_unmasked_descriptor = cache(lambda image: compute_descriptor(greys[image]))
    predictions = []
    for column, points in zip(labels.T, gaze, strict=True):
        train = np.flatnonzero(~np.isnan(column))
        y, positive = column[train].astype(int), np.flatnonzero(column == 1)
        clusters = KMeans(5, n_init=4, random_state=0).fit_predict(
            [get_unmasked_descriptor(i) for i in positive]
        )
        present = False
        for cluster in range(5):
            x_y = np.vstack([points[image][:, :2] for image in positive[clusters == cluster]])
            template = np.histogram2d(*x_y.T[::-1], 15, [[0, 1], [0, 1]])[0] > 0
            mask = np.kron(template, np.ones((14, 14), np.float32))
            rows = [
                compute_descriptor(greys[i] * mask)
                for i in [*train, *range(first_test, len(greys))]
            ]
            svm = SVC(kernel="linear", class_weight={0: y.sum() / (1 - y).sum()})
            search = GridSearchCV(svm, {"C": [0.1, 1, 10, 100]}, cv=4).fit(rows[: len(y)], y)
            present |= search.predict(rows[len(y) :]) == 1
        predictions.append(present)
    return np.transpose(predictions)
