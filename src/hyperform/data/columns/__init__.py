"""Finding out which columns of a table have which role. Every reader follows one rule:

1. A flag decides, and a column that a flag gives one role gets no other.
2. Otherwise the documented names decide.
3. Otherwise the reading that the structure of the data proves is taken, if there is exactly one.
4. Otherwise the command stops, shows the first rows, and names the flag.

The checks of structure also apply to the result of steps 1 and 2. docs/inputs.md has the names and the checks.
"""
