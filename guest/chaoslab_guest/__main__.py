"""`python -m chaoslab_guest FD [COMMAND...]`: a fork server, whose requests come on that socket."""

import sys

from chaoslab_guest import fork_server

if __name__ == "__main__":
    control, *command = sys.argv[1:]
    del sys.argv[1:]
    fork_server.main(int(control), command)
