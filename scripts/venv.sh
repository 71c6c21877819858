# Activates .venv, creating it if need be. Sourced from the repository's root.
# A creation that failed halfway leaves an interpreter, but no activation script.
if ! compgen -G '.venv/*/activate' >/dev/null; then
    "${PYTHON:-python3}" -m venv .venv
fi
# shellcheck source=/dev/null
source .venv/*/activate
