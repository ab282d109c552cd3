# Read by each shell on a node, which covers Ray's start commands, `ray exec` and `ray down`.
export PATH="$HOME/compalign-ray/venv/bin:$PATH"
# `auth_mode` in the cluster file reaches only the start commands; the driver needs it as well.
export RAY_AUTH_MODE=token
# By default Ray refuses a worker whose Python differs from the head's by a patch release.
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
