"""`tagjax review`: serving the review page to this user's browser, and to nothing else."""

import contextlib
import logging
import secrets
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import flask
import waitress
from waitress import wasyncore
from werkzeug.exceptions import HTTPException

from tagjax.errors import InputError
from tagjax.library.catalogue.database import StorageError
from tagjax.library.catalogue.library import Library
from tagjax.library.learning.reader import open_reader
from tagjax.library.review import address, changes, full_size, photos, reasons, views
from tagjax.library.review.session import Session

_TYPES = {".css": "text/css", ".js": "text/javascript"}  # Windows may guess others.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def run(library: Library, port: int | None, open_browser: bool) -> None:
    """Serves a library until Ctrl-C. The page's address goes to standard output."""
    with _opened(library, port) as (session, page, ticket), contextlib.suppress(KeyboardInterrupt):
        print(page, flush=True)
        print("tagjax: Each answer is saved at once. Press Ctrl-C to stop.", file=sys.stderr)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[ticket], daemon=True).start()
        session.watch()  # On this thread, so that Ctrl-C stops an embedding too.


@contextlib.contextmanager
def serving(library: Library, port: int | None = None) -> Iterator[tuple[str, str]]:
    """Serves a library for the block. Yields the page's address, and one that leads there once."""
    with ThreadPoolExecutor(1) as watcher, _opened(library, port) as (session, page, ticket):
        watcher.submit(session.watch)
        yield page, ticket


@contextlib.contextmanager
def _opened(library: Library, port: int | None) -> Iterator[tuple[Session, str, str]]:
    """The second address is for starting a browser, whose command line other users can read.

    It goes by way of the last run's port, where the browser may hold unsent answers.
    """
    key, ticket = library.catalogue.facts().key, secrets.token_urlsafe(24)
    with contextlib.ExitStack() as stack:
        where = address.claim(key, port)
        sockets = [stack.enter_context(each) for each in where.sockets]
        session = stack.enter_context(contextlib.closing(Session(library)))
        page = f"{where.origins[0]}/{where.token}/"
        app = create_app(session, where.token, ticket, page)
        for each in sockets:
            stack.enter_context(_running(app, each))
        yield session, page, f"{where.origins[-1]}/{ticket}/"


@contextlib.contextmanager
def _running(app: flask.Flask, listening: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Thumbnails always queue.
    channels: dict[int, Any] = {}
    server = waitress.create_server(app, channels, sockets=[listening], threads=8)
    (thread := threading.Thread(target=server.run, name="server", daemon=True)).start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown(timeout=600)  # An apply may be at work.
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def create_app(session: Session, token: str, ticket: str, page: str) -> flask.Flask:
    """The application. The page is at /`token`/, and /`ticket`/ redirects there once."""
    app = flask.Flask(__name__, static_folder=None, template_folder="web")
    app.config["MAX_CONTENT_LENGTH"] = 1 << 28
    request, tickets = flask.request, [ticket]

    @app.before_request
    def guard() -> Any:
        port, host = request.environ["SERVER_PORT"], request.headers.get("Host", "")
        own = [f"{name}:{port}".removesuffix(":80") for name in (address.HOST, "localhost")]
        if (host := host.removesuffix(":80" * (port == "80"))) not in own:
            flask.abort(403, "This page answers only at its own address.")
        origin = request.headers.get("Origin")
        if origin != f"http://{host}" and (origin or request.method not in ("GET", "HEAD")):
            flask.abort(403, "Only the review page itself may ask for this.")
        given = request.path.split("/")[1].encode()
        if tickets and secrets.compare_digest(given, ticket.encode()) and tickets.pop():
            return flask.redirect(f"/{token}/")
        if not secrets.compare_digest(given, token.encode()):
            flask.abort(403, "Open the address that `tagjax review` printed.")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def refuse(reason: object, status: int) -> flask.Response:
        return flask.Response(photos.as_text(str(reason)), status, mimetype="text/plain")

    app.register_error_handler(InputError, lambda error: refuse(error, 400))
    for kind in (OSError, StorageError):  # No fault of a step, so the page is to send it again.
        app.register_error_handler(kind, lambda error: refuse(error, 503))
    app.register_error_handler(HTTPException, lambda error: refuse(error.description, error.code))
    app.register_blueprint(_routes(session, page), url_prefix=f"/{token}")
    return app


def _routes(session: Session, page: str) -> flask.Blueprint:
    routes, request, shown = (
        flask.Blueprint("review", __name__),
        flask.request,
        views.Views(session),
    )

    @routes.get("/")
    def index() -> str:
        title = photos.as_text(Path(session.library.given_source).name)
        return flask.render_template("index.html", title=title, key=session.key)

    @routes.get("/web/<path:name>")
    def asset(name: str) -> flask.Response:
        kind = _TYPES.get(Path(name).suffix) or flask.abort(404)
        return flask.send_from_directory("web", name, mimetype=kind)

    @routes.get("/<any(thumbnail, full):size>/<int:number>")
    def pixels(size: str, number: int) -> flask.Response:
        library = session.library  # A reason may be a photo that is out of scope.
        found = (image for image in library.images if image.id == number)
        image = library.in_scope.get(number) or next(found, None) or flask.abort(404)
        try:
            if size == "full":
                data, kind = full_size.for_browser(library.collection.load(image.name), image.name)
            else:
                with open_reader(library, [image]) as reader:
                    data = next(reader.thumbnails([image.name])) or flask.abort(404)
                kind = "image/jpeg"
        except InputError:
            flask.abort(404)
        return flask.Response(
            data, mimetype=kind, headers={"Cache-Control": "private, max-age=600"}
        )

    @routes.get("/api/state")
    def state() -> views.Json:
        session.looked_at = time.monotonic()
        return shown.state(request.args) | {"address": page}

    @routes.get("/api/why/<int:number>")
    def why(number: int) -> views.Json:
        return reasons.find(session.snapshot(), number, request.args["tag"])

    @routes.post("/api/step")
    def step() -> views.Json:
        last, warnings = session.save(request.get_json())
        return {"last": last, "warnings": warnings}

    @routes.post("/api/look")
    def look() -> views.Json:
        session.look_again()
        return {}

    @routes.route(f"/api/<any({', '.join(changes.ACTIONS)}):action>", methods=["GET", "POST"])
    def change_files(action: str) -> views.Json:
        if request.method == "POST":
            return changes.perform(session, action, request.get_json())
        return changes.preview(session, action)

    return routes
