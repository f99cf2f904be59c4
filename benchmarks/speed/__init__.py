"""The features that `bench.py` times. Each is a function that takes `Inputs` and yields a `Timing` a job and size."""
