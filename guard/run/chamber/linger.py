"""A chamber ends with its harness. It must not thereby stop what a child would have done a moment later."""

from guard.run.witness.spec import Spec

OUTLIVED = "guard: this process outlived the harness:"
# `kill -0 -1` signals nothing. It succeeds while the chamber has any process but this shell and its init.
_WAIT = f"""\"$@\"
code=$? tenths=0
while kill -0 -1 2>/dev/null; do
    [ $((tenths += 1)) -le 50 ] || {{
        echo {OUTLIVED} a process
        for each in /proc/[0-9]*; do
            case ${{each#/proc/}} in 1 | $$) ;; *) read -r name <"$each/comm" && echo {OUTLIVED} "$name" ;; esac
        done 2>/dev/null
        break
    }}
    PATH=/usr/bin:/bin sleep 0.1
done
exit $code"""


def lingering(argv: list[str], spec: Spec) -> list[str]:
    """The harness, and then up to five seconds for whatever it left running."""
    return argv if spec["until"] else ["/bin/sh", "-c", _WAIT, "sh", *argv]
