"""Every command of a stand-in: hands its arguments, environment and streams to the scheduler, and exits as told.

It imports only built-in modules, to start quickly.
"""

import _signal
import _socket
import marshal
import posix
import sys

RELAYED = {}  # by command, the signals that it hands on. The server fills this in.

if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)

folder, _, command = sys.argv[0].rpartition("/")
with open("/proc/self/environ", "rb") as file:  # as it was before Python adjusted the locale
    environment = file.read()

connection = _socket.socket(_socket.AF_UNIX)
# A socket's path may be only 107 bytes long.
connection.connect(f"/proc/self/fd/{posix.open(folder + '/..', posix.O_PATH)}/socket")
streams = b"".join(stream.to_bytes(4, sys.byteorder) for stream in (0, 1, 2))
connection.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
message = marshal.dumps((command, sys.argv[1:], environment, posix.getcwd()))
connection.sendall(len(message).to_bytes(4, "big") + message)
for number in RELAYED.get(command, ()):
    _signal.signal(number, lambda caught, _: connection.send(bytes([caught])))
posix._exit((connection.recv(1) or b"\xff")[0])
