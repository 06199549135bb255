"""The child process in which XLA's GPU compiler runs. It is started once, and again after it has been lost."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._jax import gpu_server
from ...model import Error
from ..dumps import LISTING, PROGRAM, read_dump

#: Names a folder with the compiler's packages, for those who keep them out of JAX's sight.
FOLDER_VARIABLE = "GRAPHVIZ_EXT_GPU_COMPILER"
#: For each major version of CUDA, where its packages put the plugin and the toolkit.
_LAYOUTS = {
    "jax_plugins/xla_cuda13/xla_cuda_plugin.so": "nvidia/cu13",
    "jax_plugins/xla_cuda12/xla_cuda_plugin.so": "nvidia/cuda_nvcc",
}
_LINES_OF_LOG = 12


class Installation(NamedTuple):
    plugin: Path
    toolkit: Path
    """Has ``ptxas`` and ``libdevice``."""


class Output(NamedTuple):
    text: str
    listing: str
    """XLA's buffer assignment and live ranges."""
    memory: Mapping[str, int]
    seconds: float
    """The time inside XLA."""


def installation() -> Installation:
    folders = [Path(folder) for folder in (os.environ.get(FOLDER_VARIABLE), *sys.path) if folder]
    own = [Path(root) for name in ("CUDA_ROOT", "CUDA_HOME") if (root := os.environ.get(name))]
    for plugin_path, toolkit_path in _LAYOUTS.items():
        plugins = [path for folder in folders if (path := folder / plugin_path).exists()]
        toolkits = [*(folder / toolkit_path for folder in folders), *own, Path("/usr/local/cuda")]
        toolkits = [path for path in toolkits if (path / "bin" / "ptxas").exists()]
        if plugins and toolkits:
            return Installation(plugins[0], toolkits[0])
    raise Error(
        "compiling for a GPU needs XLA's GPU compiler, which is made for Linux alone. Install graphviz_ext with "
        "its extra, graphviz_ext[gpu-compiler], or run: pip install jax-cuda12-pjrt nvidia-cuda-nvcc-cu12"
    )


class _Compiler:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._installation: Installation | None = None

    def compile(self, module: bytes, options: bytes, settings: Mapping[str, Any]) -> Output:
        """``gpu_server`` says what the arguments are."""
        found = installation()
        with self._lock, tempfile.TemporaryDirectory(prefix="graphviz_ext-") as name:
            folder = Path(name)
            (folder / "module").write_bytes(module)
            (folder / "options").write_bytes(options)
            (folder / "log").touch()
            process = self._running(found)
            assert process.stdin and process.stdout
            try:
                print(json.dumps({**settings, "folder": name}), file=process.stdin, flush=True)
                line = process.stdout.readline()
            except BrokenPipeError:
                line = ""
            except BaseException:
                self.stop()  # An interrupted compilation would go on, and answer the next request.
                raise
            if not line.endswith("\n"):
                status = process.wait()
                self.stop()
                raise Error(_crash_report(status, (folder / "log").read_text(errors="replace")))
            reply = json.loads(line)
            if "error" in reply:
                raise Error(f"XLA's GPU compiler failed: {reply['error']}")
            text, listing = (read_dump(Path(reply["dump"]), kinds) for kinds in (PROGRAM, LISTING))
        return Output(text, listing, reply["memory"], reply["seconds"])

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.communicate()

    def _running(self, found: Installation) -> subprocess.Popen[str]:
        if self._process is None or self._process.poll() is not None or self._installation != found:
            self.stop()
            self._installation = found
            self._process = subprocess.Popen(
                [sys.executable, "-P", gpu_server.__file__, found.plugin, found.toolkit],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(_where_jaxlib_is()),
                    "CUDA_VISIBLE_DEVICES": "",
                },
                text=True,
                start_new_session=True,  # Jupyter interrupts the kernel's whole group, idle children too.
            )
        return self._process


def _where_jaxlib_is() -> list[str]:
    """The path without the working folder, in which a user's file may have the name of a standard module."""
    return [folder for folder in sys.path if folder and Path(folder).resolve() != Path.cwd()]


def _crash_report(status: int, log: str) -> str:
    how = f"signal {-status}" if status < 0 else f"status {status}"
    last = "\n".join(
        [line for line in log.splitlines() if not line.lstrip().startswith("@")][-_LINES_OF_LOG:]
    )
    return (
        f"XLA's GPU compiler crashed, with {how}. The stages before compile are kept, and `for_device` tries "
        f"again. It works best with a jax-cuda12-pjrt of jaxlib's own version.\n{last}"
    ).rstrip()


compiler = _Compiler()
atexit.register(compiler.stop)
