"""The methods that the papers compare themselves with, a file each.

Their defaults come from experiments/tune_methods.py.
"""
