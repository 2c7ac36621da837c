"""Handing planned rows to the person who checks them."""
