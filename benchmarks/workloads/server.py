"""A web server with a thread for each request, and four threads that ask it for pages."""

import http.client
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

REQUESTS = 300


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"x" * 2000)

    def log_message(self, *_):
        pass


def fetch(_):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", "/")
    return len(connection.getresponse().read())


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
with ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(fetch, range(REQUESTS))))
