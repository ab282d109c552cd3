#!/usr/bin/env bash
# Make ~/.bashrc, which Ray's launcher reads before every command, load environment.sh.
set -euo pipefail
line='[ ! -f ~/compalign-ray/node/environment.sh ] || . ~/compalign-ray/node/environment.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
