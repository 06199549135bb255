"""The Python side of one tool, in a process of its own: ``serve TOOL FILE``.

It imports the tool and says so, waits for a line, then prints the address of the picture and stays alive.
"""

import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path


def exported() -> Callable[[Path], str]:
    import graphviz_ext as gx
    import graphviz_ext.export.formats
    import graphviz_ext.outputs

    return lambda file: Path(gx.load(file).export(file.with_suffix(".html"))).as_uri()


def graphviz() -> Callable[[Path], str]:
    import pygraphviz
    from jaxlib import _hlo

    def draw(file: Path) -> str:
        module = _hlo.hlo_module_from_text(file.read_text())
        dot = _hlo.hlo_module_to_dot_graph(module)
        pygraphviz.AGraph(string=dot).draw(str(file.with_suffix(".svg")), prog="dot")
        return file.with_suffix(".svg").as_uri()

    return draw


def netron() -> Callable[[Path], str]:
    import netron

    return lambda file: "http://{}:{}/".format(
        *netron.start(str(file), ("127.0.0.1", _free_port()), browse=False)
    )


def model_explorer() -> Callable[[Path], str]:
    import model_explorer
    from model_explorer import server

    server._check_new_version = lambda *_: {}  # It would ask the package index.
    port = _free_port()
    options = {"host": "127.0.0.1", "port": port, "no_open_in_browser": True, "skip_health_check": True}
    threading.Thread(target=server.start, kwargs=options, daemon=True).start()
    for _ in range(600):  # Starting the server loads its adapters, which counts as importing.
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.1)

    def address(file: Path) -> str:
        config = model_explorer.config().add_model_from_path(str(file))
        return f"http://127.0.0.1:{port}/?data={config.to_url_param_value()}"

    return address


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    start = {tool.__name__: tool for tool in (exported, graphviz, netron, model_explorer)}[sys.argv[1]]()
    print("ready", file=answers, flush=True)
    input()
    print(start(Path(sys.argv[2])), file=answers, flush=True)
    sys.stdin.read()
