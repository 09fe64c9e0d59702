"""A chat server that tests start on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", refusal=None, **usage):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "mock",
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
        "usage": {"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 70} | usage,
    }


def failure(status, code=None, message="no", param=None, **more):
    error = {"message": message, "type": "error", "code": code, "param": param}
    return status, {"error": error | more}


@contextmanager
def chat_server(answer):
    """`answer(prompt, number)` gives (status, body). Yields the base URL and the requests seen."""
    requests, lock = [], threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = request["messages"][0]["content"]
            headers = [(name.lower(), value) for name, value in self.headers.items()]
            with lock:
                seen = {"prompt": prompt, "time": time.monotonic(), "headers": headers}
                requests.append(request | seen)
                number = len(requests)
            status, body = answer(prompt, number)
            content = body if isinstance(body, str | bytes) else json.dumps(body)
            content = content if isinstance(content, bytes) else content.encode()
            with suppress(OSError):
                self.send_response(status)
                self.send_header(
                    "Content-Type", "text/html" if isinstance(body, str) else "application/json"
                )
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Retry-After", "0.01")
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
