"""Every Python process that a test starts runs this first.

Most of them spend their short lives importing torch and Ray, and a fifth of that goes to collecting garbage.
"""

import gc

gc.set_threshold(100_000)
