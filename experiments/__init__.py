"""Scripts behind the figures in docs/. From the checkout: python -m experiments.FOLDER.NAME."""
