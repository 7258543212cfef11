"""The model protocols, the learners, and the `CRF` estimator."""
