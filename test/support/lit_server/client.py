"""``client.py ADDRESS TOOL ARGUMENTS...`` has ``server.py`` run the tool in its place."""

import marshal
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))
    server.shutdown(socket.SHUT_WR)
    if not (status := server.recv(1)):
        os.abort()  # It crashed, which `not` must not take for an error message.
    sys.exit(status[0])
