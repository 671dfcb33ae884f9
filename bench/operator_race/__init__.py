"""The cases of bench/operators.py, and a module for each library that runs them.

Such a module has a function for each kind of case. It yields a `Call` for each way in which the
library can run the case, with everything prepared that the library lets a caller prepare.
"""
