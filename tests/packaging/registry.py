"""A package index on loopback, in which a stranger has registered every `thena-*` name."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from distributions import ROOT, project

# A higher version, and ours as nearly as a public registry accepts it: without its label.
VERSIONS = ["99.0", project(ROOT)["version"].partition("+")[0]]


class Registry(ThreadingHTTPServer):
    """`asked` holds the paths asked for that name a `thena-*` package. It has no other package."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_port}/simple/"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.strip("/").rpartition("/")[2]
        if not name.startswith("thena"):
            return self.send_error(404)
        self.server.asked.append(self.path)
        is_wheel = name.endswith(".whl")
        body = decoy(*name.split("-")[:2]) if is_wheel else listing(name.replace("-", "_"))
        self.send_response(200)
        self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        return self.command == "GET" and self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def listing(package):
    files = [f"{package}-{version}-py3-none-any.whl" for version in VERSIONS]
    return "".join(f'<a href="/files/{file}">{file}</a>' for file in files).encode()


def decoy(package, version):
    """A wheel that holds no code."""
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(f"{package}-{version}.dist-info/{name}", text)
    return content.getvalue()
