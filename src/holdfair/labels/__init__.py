"""Labelled data, how its rows were checked, and a model of each row's true class."""
