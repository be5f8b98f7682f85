"""A static web server on loopback, and a reader for the pages of an index."""

import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


class Files(SimpleHTTPRequestHandler):
    """Like most static hosts, it lists no folder."""

    def list_directory(self, path):
        self.send_error(404)

    def log_message(self, *args):
        pass


def dripping(marker, part, size):
    """A handler that sends `size` bytes every 20 ms, in the "headers" or the "body" of its answer
    to a path that holds `marker`."""

    class Dripping(Files):
        def drip(self, data):
            with suppress(OSError):
                for start in range(0, len(data), size):
                    self.wfile.write(data[start : start + size])
                    time.sleep(0.02)

        def do_GET(self):
            if marker in self.path and part == "headers":
                self.drip(b"HTTP/1.0 200 OK\r\nPadding: " + b"x" * 200)
            else:
                super().do_GET()

        def copyfile(self, source, output):
            (self.drip if marker in self.path else output.write)(source.read())

    return Dripping


@contextmanager
def running(handler, tls=None):
    """Yield the address of a server. `tls` is an ssl.SSLContext."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving(folder, handler=Files, tls=None):
    return running(partial(handler, directory=folder), tls)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, *dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def install_line(self, entry):
        [line] = [text for text in self.texts if text.endswith(f"=={entry.version}")]
        return line
