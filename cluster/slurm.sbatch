#!/usr/bin/env bash
# One search on a Ray cluster that lasts as long as a Slurm job. With the product's environment active:
#
#     sbatch cluster/slurm.sbatch space.yaml --out s3://my-bucket/compalign/first
#
# The arguments are those of `compalign-search run`. sbatch's own options, before the file, override these.
#SBATCH --job-name=compalign
#SBATCH --nodes=2
#SBATCH --gres=gpu:1
#SBATCH --time=12:00:00
# Whole nodes: Ray takes every core and many ports, and at the end stops all your Ray processes there.
#SBATCH --exclusive
#SBATCH --mem=0
# A job that is preempted or loses a node starts again, and the search resumes.
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if ! command -v compalign-search >/dev/null; then
  echo "compalign-search is not on PATH. Activate the product's environment, and submit the job again." >&2
  exit 2
fi

# Other users can reach Ray's ports. Only this job's processes get the token, and it is in no command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
# Ray's usual folder, /tmp/ray, may belong to someone else. TMPDIR may be too long for a socket's path.
export RAY_TMPDIR=/tmp/compalign-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
# Importing Ray from a shared file system can take much longer than the default 30 seconds.
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=${RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT:-300}
# Or a worker that Slurm ends would hold its node for 30 seconds, trying to tell a head that has gone.
export RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
unset RAY_ADDRESS
ulimit -n hard
mkdir -m 700 "$RAY_TMPDIR"

# This script runs on the job's first node, which becomes the head.
head=$SLURMD_NODENAME
if ((SLURM_JOB_NUM_NODES > 1)); then
  # Debian and Ubuntu map a node's own name to 127.0.1.1, so take the address from which this node reaches a worker.
  worker=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | grep -vxF "$head" | sed -n 1p)
  host=$(python -c '
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as probe:
    probe.connect((sys.argv[1], 9))  # which only chooses a route, and sends nothing
    print(probe.getsockname()[0])
' "$(scontrol show node "$worker" | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')")
else
  # A single node needs no network, and this keeps Ray on loopback.
  host=127.0.0.1
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
fi
port=${COMPALIGN_RAY_PORT:-6379}
ray=(ray symmetric-run --address "$host:$port" --min-nodes "$SLURM_JOB_NUM_NODES" --disable-usage-stats)

start_workers() {
  # A worker gives up on a head that is slow to start, so wait until the head listens.
  until (: <>"/dev/tcp/$host/$port") 2>/dev/null; do
    kill -0 $$ 2>/dev/null || return
    sleep 1
  done
  srun --nodes="$1" --ntasks="$1" --exclude="$head" --cpu-bind=none "${ray[@]}" -- true
}

# A worker would outstay the head by a minute. In the background, it is ended by Slurm when this script ends.
if ((SLURM_JOB_NUM_NODES > 1)); then
  start_workers $((SLURM_JOB_NUM_NODES - 1)) &
fi

# With a trap, a cancelled job waits for Ray to stop before it hands the node on.
trap 'exit 143' TERM

# `ray symmetric-run` exits with 0 when Ray fails to start, so the search leaves its own exit code in a file.
search='compalign-search run "$@" --address auto; echo $? >"$RAY_TMPDIR/exit-code"'
"${ray[@]}" --include-dashboard=false -- bash -c "$search" search "$@" || true
if [[ ! -s $RAY_TMPDIR/exit-code ]]; then
  echo "The search did not start or did not end. Ray's logs are in $RAY_TMPDIR on each node." >&2
  exit 1
fi
exit "$(<"$RAY_TMPDIR/exit-code")"
