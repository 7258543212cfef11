"""The importance CRF of Vedantam (2014)."""
