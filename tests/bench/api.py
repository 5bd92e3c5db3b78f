"""A keep-alive HTTP/1.1 client for one API server, small enough to leave the CPU to what is measured."""

import asyncio
import json
import re
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from .common import BenchError, Json
from .metrics import WRITES

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

# Requests in flight, for the user and for the kubelet each.
CLIENTS = 16


class Client:
    def __init__(self, name: str, url: str, tls: ssl.SSLContext) -> None:
        self.name, self.url, self.tls = name, urlsplit(url), tls
        self.idle: list[Stream] = []
        # Keyed as in metrics.requests, from which they are taken away.
        self.own_pod_writes: Counter[str] = Counter()

    async def call(self, verb: str, path: str, body: Json | None = None, allow: tuple[int, ...] = ()) -> bytes:
        """Return the answer's body, or nothing if its status is one of the allowed errors."""
        while self.idle and self.idle[-1][0].at_eof():
            self.idle.pop()[1].close()
        stream = self.idle.pop() if self.idle else await self._connect()
        status, chunks = await self._send(stream, verb, path, json.dumps(body).encode() if body else b"")
        data = b"".join([chunk async for chunk in chunks])
        self.idle.append(stream)
        if verb in WRITES and (pod := re.search(r"/pods(?:/[^/]+(/\w+)?)?$", path)):
            self.own_pod_writes[f"{verb} pods{pod[1] or ''}"] += 1
        if status >= 300 and status not in allow:
            raise BenchError(f"{self.name}: {verb} {path}: {status} {data[:400].decode(errors='replace')}")
        return data if status < 300 else b""

    async def get(self, path: str) -> Json:
        answer: Json = json.loads(await self.call("GET", path))
        return answer

    async def count(self, path: str) -> int:
        page = await self.get(path + "?limit=1")
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    async def ensure(self, path: str, name: str, **fields: object) -> None:
        await self.call("POST", path, {"metadata": {"name": name}} | fields, allow=(409,))

    async def dry_run(self, path: str, body: Json) -> Json:
        """The object as it would be stored."""
        answer: Json = json.loads(await self.call("POST", path + "?dryRun=All", body))
        return answer

    async def metrics(self) -> str:
        return (await self.call("GET", "/metrics")).decode()

    async def open_connections(self) -> None:
        """So that no handshake falls into a timed part."""
        await asyncio.gather(*(self.call("GET", "/version") for _ in range(2 * CLIENTS)))

    async def watch(self, path: str, version: str, handle: Callable[[str, Json], None]) -> None:
        # The server ends a watch that is old or falls behind.
        for _ in range(100):
            stream, rest = await self._connect(), b""
            try:
                status, chunks = await self._send(stream, "GET", f"{path}?watch=1&resourceVersion={version}")
                async for chunk in chunks:
                    *lines, rest = (rest + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if status != 200 or event["type"] == "ERROR":
                            raise BenchError(f"{self.name}: watch {path}: {event}")
                        version = event["object"]["metadata"]["resourceVersion"]
                        handle(event["type"], event["object"])
            finally:
                stream[1].transport.abort()
        raise BenchError(f"{self.name}: watch {path} keeps ending")

    def close(self) -> None:
        while self.idle:
            self.idle.pop()[1].transport.abort()

    async def _connect(self) -> Stream:
        return await asyncio.open_connection(self.url.hostname, self.url.port, ssl=self.tls, limit=1 << 20)

    async def _send(self, stream: Stream, verb: str, path: str, body: bytes = b"") -> tuple[int, AsyncIterator[bytes]]:
        reader, writer = stream
        kind = "strategic-merge-patch+json" if verb == "PATCH" else "json"
        writer.write(
            f"{verb} {path} HTTP/1.1\r\nHost: {self.url.netloc}\r\nUser-Agent: syncbench\r\n"
            f"Content-Type: application/{kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()

        async def chunks() -> AsyncIterator[bytes]:
            if length := re.search(rb"\ncontent-length: (\d+)", head):
                yield await reader.readexactly(int(length[1]))
                return
            while size := int(await reader.readuntil(b"\n"), 16):
                yield (await reader.readexactly(size + 2))[:-2]
            await reader.readline()

        return int(head[9:12]), chunks()


class Api(Client):
    """The client of a plane that planes.sh made in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.kubeconfig = folder, folder / "kubeconfig"
        tls = ssl.create_default_context(cafile=folder / "ca.crt")
        tls.load_cert_chain(folder / "admin.crt", folder / "admin.key")
        super().__init__(folder.name, json.loads(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"], tls)


async def each(names: Iterable[str], request: Callable[[str], Awaitable[object]]) -> None:
    """One request for each name, CLIENTS at a time."""
    queue = iter(names)

    async def client() -> None:
        for name in queue:
            await request(name)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
