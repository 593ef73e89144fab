"""Requests with a planted hole, a planted break or neither, and the guard's verdict on each.

python -m benchmarks.corpus [NAME...]
"""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
