"""Distillation: many gists into summaries, and what recurs into observations."""
