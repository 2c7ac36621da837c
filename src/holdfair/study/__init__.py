"""Recipes, and the grids of runs that they expand to."""
