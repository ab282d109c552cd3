"""Machines made of Linux namespaces, on a network of their own with no way out."""

import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from .shipped import CHECKOUT

USER = "ubuntu"
HOME = "/run/home"
TOOLS = (
    "hostname",
    "ip",
    "minio",
    "mount",
    "nsenter",
    "rsync",
    "ssh",
    "ssh-keygen",
    "sshd",
    "tmux",
    "unshare",
)
UNSHARE = ["unshare", "--net", "--pid", "--mount", "--uts", "--fork", "--kill-child", "--mount-proc"]


def why_unavailable():
    """The reason that hosts cannot be made here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "namespaces need root on Linux"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"not on PATH: {', '.join(missing)}"
    attempt = subprocess.run([*UNSHARE, "true"], capture_output=True, text=True, check=False)
    return attempt.stderr.strip() if attempt.returncode else None


def wait_for(condition, what, seconds):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(1)
    return value


class Host:
    """A machine with its own name, network, processes, home and /tmp.

    Its home and /tmp are the folders `home` and `tmp` under `folder`, where a test can read them.
    Its first process waits on a pipe from this one, so all that runs on it ends when the test does.
    """

    def __init__(self, name, address, folder, environment):
        self.name = name
        self.address = address
        self.home = folder / "home"
        self.tmp = folder / "tmp"
        self.hosts_file = folder / "hosts"
        self.environment = environment | {"HOME": HOME, "PATH": os.environ["PATH"], "USER": USER}
        self.home.mkdir(parents=True)
        self.tmp.mkdir()
        self._init = subprocess.Popen(
            [*UNSHARE, "bash", "-ec", self._boot_script(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._init.stdout.readline() != b"ready\n":
            raise RuntimeError(f"{name} did not boot")

    def _boot_script(self, folder):
        # The login is root under another name, with another home.
        passwd = f"{USER}:*:0:0::{HOME}:/bin/bash\n{Path('/etc/passwd').read_text()}"
        (folder / "passwd").write_text(passwd)
        self.hosts_file.write_text(f"127.0.0.1 localhost\n{self.address} {self.name}\n")
        steps = [
            ["hostname", self.name],
            ["ip", "link", "set", "lo", "up"],
            ["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"],
            ["mount", "-t", "tmpfs", "tmpfs", "/run"],
            ["mkdir", HOME, "/run/sshd"],
            ["mount", "--bind", self.home, HOME],
            ["mount", "--bind", folder / "passwd", "/etc/passwd"],
            ["mount", "--bind", self.hosts_file, "/etc/hosts"],
        ]
        # The new /tmp must not hide a checkout or an interpreter that lies under the old one.
        for needed in (CHECKOUT, Path(sys.prefix), Path(sys.base_prefix), Path(shutil.which("minio")).parent):
            if needed.is_relative_to("/tmp"):
                inside = self.tmp / needed.relative_to("/tmp")
                steps += [["mkdir", "-p", inside], ["mount", "--bind", needed, inside]]
        steps.append(["mount", "--rbind", self.tmp, "/tmp"])
        return "\n".join([*(shlex.join(map(str, step)) for step in steps), "echo ready", "read -r"])

    def _namespace(self, kind):
        return f"/proc/{self._init.pid}/ns/{kind}"

    def run(self, *command, seconds=120):
        """Run a command in the checkout, and return its output. It must succeed."""
        kinds = {"net": "net", "mount": "mnt", "uts": "uts", "pid": "pid_for_children"}
        enter = ["nsenter", *(f"--{option}={self._namespace(kind)}" for option, kind in kinds.items())]
        # A file, because daemons that the command leaves behind would hold a pipe open.
        log = self.tmp.parent / "last-command.log"
        log.unlink(missing_ok=True)
        with log.open("w") as output:
            code = subprocess.call(
                [*enter, "env", "--chdir", CHECKOUT, *command],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        assert code == 0, f"{command} on {self.name} exited with {code}:\n{log.read_text()}"
        return log.read_text()

    def start(self, name, *command):
        """Start a server, with its output in NAME.log in the host's /tmp."""
        self.run("bash", "-c", f'"$@" >/tmp/{name}.log 2>&1 &', name, *command)

    def processes(self):
        """The command line of everything that runs on the host."""
        listing = 'for file in /proc/[0-9]*/cmdline; do tr "\\0\\n" "  " <"$file"; echo; done 2>/dev/null'
        return self.run("bash", "-c", listing).splitlines()

    def ray_processes(self):
        return [line for line in self.processes() if line.startswith("ray::") or "/ray/" in line]

    def become_switch(self):
        self.run("ip", "link", "add", "switch", "up", "type", "bridge")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "switch")

    def plug_into(self, switch):
        # Only the network is entered: `netns` takes a process id as this process sees it.
        cable = ["ip", "link", "add", self.name, "type", "veth", "peer", "eth0", "netns", str(self._init.pid)]
        subprocess.run(["nsenter", f"--net={switch._namespace('net')}", *cable], check=True)
        switch.run("ip", "link", "set", "dev", self.name, "master", "switch", "up")
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        self.run("ip", "link", "set", "eth0", "up")

    def serve_ssh(self, public_key):
        """Let in the holder of one key. Sessions get the host's environment variables."""
        (self.home / "authorized_keys").write_text(public_key)
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{HOME}/host_key")
        variables = [f"{name}={value}" for name, value in self.environment.items() if name != "PATH"]
        settings = [
            f"HostKey {HOME}/host_key",
            f"AuthorizedKeysFile {HOME}/authorized_keys",
            "PasswordAuthentication no",
            "StrictModes no",
            f"SetEnv {' '.join(variables)}",
        ]
        (self.home / "sshd_config").write_text("\n".join(settings) + "\n")
        self.run(shutil.which("sshd"), "-f", f"{HOME}/sshd_config", "-E", "/tmp/sshd.log")

    @contextmanager
    def network(self):
        """Make the calling thread's new connections from this host."""
        with open("/proc/thread-self/ns/net") as outside, open(self._namespace("net")) as inside:
            _join(inside)
            try:
                yield
            finally:
                _join(outside)

    def close(self):
        self._init.communicate(timeout=60)


def _join(namespace):
    # os.setns arrives in Python 3.12.
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), f"cannot join {namespace.name}")
