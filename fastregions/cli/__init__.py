"""The `fastregions` command line.

The command NAME is the function `NAME_command` in `NAME_command.py`. Its docstring is its help, and its
flags are the fields of the table of options beside it: see support/option_tables.py.
"""
