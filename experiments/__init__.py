"""Data sets, model recipes, the training loop and the `oni` command."""
