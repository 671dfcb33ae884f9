"""`python -m lowbit`."""

from ._cli import program

program()
