"""The models that bench/models.py times: how each is made, and how it is run."""
