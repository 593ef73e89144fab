# Shared by the scripts beside it. Sourced from the top of the checkout.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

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
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >&2
}

need_venv() {
    [ ! -x .venv/bin/pip ] || return 0
    need_packages python3 python3-venv
    # A Mac's own Python is too old, and Homebrew's may be off the PATH.
    for python in /usr/bin/python3 python3 /opt/homebrew/bin/python3 /usr/local/bin/python3; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv .venv
            return
        fi
    done
    need_packages python3.11 python3.11-venv
    python3.11 -m venv .venv
}

# Install the guard into .venv, with the dependencies that a user would get.
need_guard() {
    need_venv
    cat pyproject.toml bin/guard | cmp -s - .venv/installed && return
    echo "Installing the guard and its Python dependencies into .venv" >&2
    .venv/bin/pip install --quiet --editable . >&2
    cat pyproject.toml bin/guard > .venv/installed
}

# Install the guard into .venv, with the locked dependencies and tools.
need_locked_guard() {
    need_venv
    cat pyproject.toml bin/guard requirements-dev.txt | cmp -s - .venv/installed-locked && return
    echo "Installing the guard and requirements-dev.txt into .venv" >&2
    .venv/bin/pip install --quiet --require-hashes --requirement requirements-dev.txt >&2
    .venv/bin/pip install --quiet --no-deps --editable . >&2
    cat pyproject.toml bin/guard requirements-dev.txt > .venv/installed-locked
}
