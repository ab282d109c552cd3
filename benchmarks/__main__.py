"""python -m benchmarks [NAME]…  Each prints Markdown tables. Run them on an otherwise idle machine."""

import importlib
import sys

NAMES = [
    "epoch",
    "trees",
    "parsing",
    "cutting",
    "vector_files",
    "encoding",
    "baselines",
    "growth",
    "accuracy",
    "memory",
    "many_trials",
    "study",
    "budget",
    "scale",
    "own_table",
    "five_lines",
    "columns",
    "student",
    "shipping",
    "serving",
    "verdict",
    "across",
    "choosing",
    "gpu",
]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from: {', '.join(NAMES)}.")
    for name in sys.argv[1:] or NAMES:
        importlib.import_module(f"benchmarks.{name}").main()
