#!/usr/bin/env bash
# Add what install.sh and `ray exec --tmux` need to an Ubuntu image.
set -euo pipefail

# For its first minutes a new machine runs apt itself, and holds the locks.
for _ in {1..40}; do
  if sudo apt-get update -qq && sudo DEBIAN_FRONTEND=noninteractive apt-get install -qqy python3-venv tmux; then
    exit 0
  fi
  sleep 15
done
echo "Could not install python3-venv and tmux in ten minutes; apt's errors are above." >&2
exit 1
