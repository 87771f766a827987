"""Stands in for Modal's service, on loopback. Its messages and routes are those of the client's own protocol files."""

import asyncio
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from grpclib import GRPCError, Status
from grpclib.server import Server
from modal_proto import api_grpc
from modal_proto import api_pb2 as api

TOKEN_ID, TOKEN_SECRET = "ak-madeUpForTheTests", "as-madeUpAndNeverShown"
IMAGE_ID = "im-built"
_SUCCESS = api.GenericResult(status=api.GenericResult.GENERIC_STATUS_SUCCESS)


class Service:
    def __init__(self, url, folder):
        self.calls = []  # each the method's name and its request
        self.secrets = {"login": ["REGISTRY_USERNAME", "REGISTRY_PASSWORD"], "aws": ["AWS_ROLE_ARN", "AWS_REGION"]}
        self.failure = None  # why a build fails
        self.hangs_in = None  # a method that never answers
        self.hung = 0  # how many calls are waiting there now
        self._built = set()
        self.config = folder / "modal.toml"
        self.log_in(TOKEN_SECRET)
        self.env = {"MODAL_SERVER_URL": url, "MODAL_CONFIG_PATH": str(self.config)}

    def log_in(self, secret):
        self.config.write_text(f'[default]\ntoken_id = "{TOKEN_ID}"\ntoken_secret = "{secret}"\n')
        self.config.chmod(0o600)

    def requests(self, method):
        return [request for name, request in self.calls if name == method]

    def __mapping__(self):
        handlers = {name: self._handler(name) for name in api_grpc.ModalClientBase.__abstractmethods__}
        return api_grpc.ModalClientBase.__mapping__(SimpleNamespace(**handlers))

    def _handler(self, name):
        async def handle(stream):
            self.calls.append((name, request := await stream.recv_message()))
            token = [stream.metadata.get(f"x-modal-token-{part}") for part in ("id", "secret")]
            if token != [TOKEN_ID, TOKEN_SECRET]:
                raise GRPCError(Status.UNAUTHENTICATED, f"Token not found: {' '.join(token)}")
            if name == self.hangs_in:
                self.hung += 1
                try:
                    await asyncio.Event().wait()
                finally:
                    self.hung -= 1
            if not hasattr(self, name):
                raise GRPCError(Status.UNIMPLEMENTED, name)
            await stream.send_message(getattr(self, name)(request))

        return handle

    def ClientHello(self, request):
        return api.ClientHelloResponse()

    def AppGetOrCreate(self, request):
        return api.AppGetOrCreateResponse(app_id="ap-1")

    def EnvironmentGetOrCreate(self, request):
        settings = api.EnvironmentSettings(image_builder_version="2025.06")
        metadata = api.EnvironmentMetadata(name="main", settings=settings)
        return api.EnvironmentGetOrCreateResponse(environment_id="en-1", metadata=metadata)

    def SecretGetOrCreate(self, request):
        if (name := request.deployment_name) not in self.secrets:
            raise GRPCError(Status.NOT_FOUND, f"Secret '{name}' not found")
        metadata = api.SecretMetadata(name=name, keys=self.secrets[name])
        return api.SecretGetOrCreateResponse(secret_id=f"st-{name}", metadata=metadata)

    def ImageGetOrCreate(self, request):
        self._building = request.image.SerializeToString()
        return api.ImageGetOrCreateResponse(image_id=IMAGE_ID, result=_SUCCESS if self._building in self._built else None)  # fmt: skip

    def ImageJoinStreaming(self, request):
        if self.failure:
            result = api.GenericResult(status=api.GenericResult.GENERIC_STATUS_FAILURE, exception=self.failure)
            return api.ImageJoinStreamingResponse(result=result)
        self._built.add(self._building)
        return api.ImageJoinStreamingResponse(result=_SUCCESS)


@contextmanager
def running_service(folder):
    listener = socket.create_server(("127.0.0.1", 0))
    service = Service(f"http://127.0.0.1:{listener.getsockname()[1]}", folder)
    stop = threading.Event()

    async def serve():
        server = Server([service])
        await server.start(sock=listener)
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    try:
        yield service
    finally:
        stop.set()
        thread.join()
