# Shared by scripts/demo and scripts/test. Sourced from the top of the checkout.

# Install those of the given Debian packages that are missing.
need_packages() {
    missing=
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Not Debian or Ubuntu, so make sure yourself that these are installed:$missing" >&2
        return 0
    fi
    echo "Installing with apt-get:$missing" >&2
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >&2
}

# Make .venv, and install the guard into it with the given extras.
need_guard() {
    if [ ! -x .venv/bin/pip ]; then
        python=/usr/bin/python3
        [ -x "$python" ] || python=python3
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            need_packages python3.11 python3.11-venv
            python=python3.11
        fi
        "$python" -m venv .venv
    fi
    if ! cmp -s pyproject.toml ".venv/installed$1"; then
        echo "Installing the guard and its Python dependencies into .venv" >&2
        .venv/bin/pip install --quiet --editable ".$1" >&2
        cp pyproject.toml ".venv/installed$1"
    fi
}
