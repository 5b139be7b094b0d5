"""A server for the programs here, made of the standard library alone."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


def serve(answers):
    """Answers a POST to each path with its JSON, until the program ends. Gives the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answers[self.path]).encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
