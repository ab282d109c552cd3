#!/usr/bin/env bash
# Add what install.sh and `ray exec --tmux` need to an Ubuntu image.
# Triton builds its launcher with gcc and Python's headers when a trial first uses a card.
set -euo pipefail
packages=(python3-venv tmux gcc libc6-dev python3-dev)

# For its first minutes a new machine runs apt itself, and holds the locks.
for _ in {1..40}; do
  if sudo apt-get update -qq && sudo DEBIAN_FRONTEND=noninteractive apt-get install -qqy "${packages[@]}"; then
    exit 0
  fi
  sleep 15
done
echo "Could not install ${packages[*]} in ten minutes; apt's errors are above." >&2
exit 1
