"""A kubelet plugin for each GPU driver, which has nothing to prepare: `python THIS REGISTRY DRIVER...`.

It ends when its input does. Its few protobuf messages hold only strings, so they are written by hand.
"""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def field(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


def serve(driver):
    def info(*_):
        return field(1, b"DRAPlugin") + field(2, driver.encode()) + field(4, b"v1.DRAPlugin")

    def registered(*_):
        os.write(1, b"registered\n")
        return b""

    def done(request, _):
        """An empty result for each claim's uid."""
        uids = re.findall(rb"\x12\x24([0-9a-f-]{36})", request)
        return b"".join(field(1, field(1, uid) + field(2, b"")) for uid in uids)

    services = {
        "pluginregistration.Registration": {"GetInfo": info, "NotifyRegistrationStatus": registered},
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {"NodePrepareResources": done, "NodeUnprepareResources": done},
    }
    server = grpc.server(ThreadPoolExecutor(2))
    for name, methods in services.items():
        handlers = {method: grpc.unary_unary_rpc_method_handler(answer) for method, answer in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
    server.add_insecure_port(f"unix:{driver}.sock")
    server.start()
    return server


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # the whole path may be too long for a socket
    servers = [serve(driver) for driver in sys.argv[2:]]
    sys.stdin.read()
    for server in servers:
        server.stop(0).wait()
