# Activates .venv, creating it if need be. Sourced from the repository's root, with the oldest
# Python that will do as its argument.

require_python() {
    local python=$1 oldest=$2 remedy=$3 found
    found=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) || found=
    if [[ $found != 3.* ]] || ((${found#3.} < ${oldest#3.})); then
        echo "$0 needs Python $oldest or later, but $python ${found:+is }${found:-does not run}." >&2
        echo "$remedy a newer one, as in: PYTHON=python3.12 $0" >&2
        exit 1
    fi
}

# A creation that failed halfway leaves an interpreter, but no activation script.
if activation=$(compgen -G '.venv/*/activate'); then
    require_python "${activation%/*}/python" "$1" "Remove .venv, and name"
else
    require_python "${PYTHON:-python3}" "$1" "Name"
    "${PYTHON:-python3}" -m venv .venv
fi
# shellcheck source=/dev/null
source .venv/*/activate
