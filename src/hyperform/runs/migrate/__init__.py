"""The formats of earlier releases. This package alone knows them, and turns each into today's when it is opened.

Format 1 is that of the release c1a0979, and format 2 that of 5d26264. tests/stored has folders that they wrote.
"""

FORMAT_VERSION = 3
