"""Runs the tools of lit's RUN lines in forks of one process, which has imported the compiler.

Importing takes ten times as long as a typical line. A fork gets the arguments, folder, environment
and streams of a ``client.py``. The server ends when its standard input closes.
"""

import gc
import marshal
import os
import socket
import sys
import traceback
from importlib import import_module
from importlib.metadata import entry_points
from select import select
from socketserver import BaseRequestHandler, ForkingMixIn, UnixStreamServer

PRELOADED = ("driver.pipeline", "driver.link.program", "backends.cpu", "backends.gpu")


class Server(ForkingMixIn, UnixStreamServer):
    request_queue_size = max_children = 1024


class Command(BaseRequestHandler):
    def handle(self):
        _, streams, _, _ = socket.recv_fds(self.request, 1, 3)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        # Python's own streams remember whether the server's could seek.
        sys.stdin, sys.stdout, sys.stderr = map(open, range(3), "rww")
        sys.argv, folder, environment = marshal.loads(self.request.makefile("rb").read())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        status = run(self.server.tools[sys.argv[0]])
        sys.stdout.flush()
        sys.stderr.flush()
        self.request.sendall(bytes([status]))


def run(main):
    try:
        return main() or 0
    except SystemExit as stop:
        return stop.code or 0
    except Exception:
        traceback.print_exc()
        return 1


def serve(address, *names):
    with Server(address, Command) as server:
        print(flush=True)  # Clients can now queue.
        scripts = entry_points(group="console_scripts")
        server.tools = {name: scripts[name].load() for name in names}
        for name in PRELOADED:
            import_module(f"lamina.{name}")
        gc.freeze()  # Or each fork would copy the pages that a collection touches.
        while sys.stdin not in select([server, sys.stdin], [], [])[0]:
            server.handle_request()
            server.service_actions()


if __name__ == "__main__":
    serve(*sys.argv[1:])
