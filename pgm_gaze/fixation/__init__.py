"""Fixation prediction: a binary grid CRF on image features."""
