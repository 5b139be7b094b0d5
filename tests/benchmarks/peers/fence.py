"""Ends the process when it tries to resolve or reach anything but one address.

An audit hook would be shorter, but it also runs at each `id()`, which costs peers up to a tenth.
"""

import os
import socket
import sys

# Each way out, and where its arguments hold the address.
WAYS_OUT = [
    (socket.socket, ["connect", "connect_ex", "sendto"], lambda *arguments: arguments[-1]),
    (socket, ["getaddrinfo"], lambda host, port, *_, **__: (host, port)),
    (socket, ["gethostbyname", "gethostbyname_ex", "gethostbyaddr"], lambda host: host),
    (socket, ["getnameinfo"], lambda address, _: address),
]


def allow_only(allowed):
    def fence(function, address_in):
        def fenced(*arguments, **keywords):
            if (address := address_in(*arguments, **keywords)) != allowed:
                print(f"{address} is not the stand-in server", file=sys.stderr, flush=True)
                os._exit(3)  # Raising would not do, as telemetry swallows its errors.
            return function(*arguments, **keywords)

        return fenced

    for owner, names, address_in in WAYS_OUT:
        for name in names:
            setattr(owner, name, fence(getattr(owner, name), address_in))
