"""A service that builds, sorts, searches and serialises a catalogue. It prints its port."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer


def catalogue() -> str:
    rows = [(f"item {number * 7919 % 5003}", number) for number in range(2000)]
    wanted = [(name, key) for name, key in sorted(rows) if re.search(r"\d*[13]$", name)]
    return json.dumps([{"name": name, "id": key} for name, key in wanted])


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = catalogue().encode()
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", 0), Shop)
print(server.server_port, flush=True)
server.serve_forever()
