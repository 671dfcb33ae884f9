"""The files, the peers and the rows of language.py."""
