"""`lacking.py PATH RUNS ARGUMENT...` is `guard ARGUMENT...`, with PATH missing from the runs whose names start so."""

import os
import sys
from dataclasses import replace

from guard.app.cli import main
from guard.run.chamber import bubblewrap

_lay_out = bubblewrap.lay_out
_path, _runs = sys.argv.pop(1), sys.argv.pop(1)


def lay_out_without(world, root):
    if not root.parent.name.startswith(_runs):
        return _lay_out(world, root)
    # A file of the chamber's own takes the real one's place, and can then be deleted.
    mounts = _lay_out(replace(world, files=world.files | {_path: b""}), root)
    (root / os.path.realpath(_path).lstrip("/")).unlink()
    print(f"Lacking {_path}", file=sys.stderr)
    return mounts


bubblewrap.lay_out = lay_out_without
main()
