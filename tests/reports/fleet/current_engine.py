"""ClickHouse's HTTP interface before the current engine, whose embedded form has none.

Takes a folder and a port, and serves on loopback until it is ended.
"""

import gzip
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb

FOLDER = Path(sys.argv[1])
ENGINE = chdb.connect(str(FOLDER / "engine"))


def insert(table: str, rows: bytes) -> None:
    (FOLDER / "rows").write_bytes(rows)
    ENGINE.query(f"INSERT INTO {table} FROM INFILE '{FOLDER}/rows' FORMAT RowBinary")


def files_in(form: bytes) -> dict[str, bytes]:
    boundary = form[: form.index(b"\r\n")]
    parts = (part.split(b"\r\n\r\n", 1) for part in form.split(boundary)[1:-1])
    return {head.split(b'"')[1].decode(): content[:-2] for head, content in parts}


def answer(parameters: dict[str, str], body: bytes, is_form: bool) -> bytes:
    query = parameters.get("query") or body.decode()
    if query.startswith("INSERT") and query.endswith("FORMAT RowBinary"):
        insert(query.split()[2], gzip.decompress(body))
        return b""
    for name, rows in (files_in(body) if is_form else {}).items():
        ENGINE.query(f"DROP TEMPORARY TABLE IF EXISTS {name}")
        ENGINE.query(f"CREATE TEMPORARY TABLE {name} ({parameters[name + '_structure']})")
        if rows:
            insert(name, rows)
    return ENGINE.query(query, "TabSeparated").bytes()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        try:
            is_form = self.headers.get_content_type() == "multipart/form-data"
            status, reply = 200, answer(parameters, body, is_form)
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: object) -> None:
        pass


HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
