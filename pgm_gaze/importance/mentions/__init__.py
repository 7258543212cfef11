"""The learned CRF over the objects that one sentence mentions."""
