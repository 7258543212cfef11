"""Belief propagation, TRW-S and mean field."""
