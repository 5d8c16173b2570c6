"""`tagjax review`: serving the review page to this user's browser, and to nothing else.

Every address starts with a random token. It is in the path and not in a cookie, because a browser
would send a cookie to every other port of this computer too.
"""

import contextlib
import logging
import os
import secrets
import sys
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from tagjax.errors import InputError
from tagjax.library.catalogue.database import StorageError
from tagjax.library.catalogue.library import Library
from tagjax.library.learning import features
from tagjax.library.review import full_size, views
from tagjax.library.review.session import Session

_HOST = "127.0.0.1"
_PORTS = range(20000, 30000)  # Below those that systems hand out.
_ASSETS = {path.name for path in Path(__file__).with_name("web").glob("*.[cj]s*")}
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
    with serving(library, port) as (address, ticket), contextlib.suppress(KeyboardInterrupt):
        print(address, flush=True)
        print("tagjax: Each answer is saved at once. Press Ctrl-C to stop.", file=sys.stderr)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[ticket], daemon=True).start()
        while True:
            threading.Event().wait(1)  # Windows cannot interrupt an endless wait.


@contextlib.contextmanager
def serving(library: Library, port: int | None = None) -> Iterator[tuple[str, str]]:
    """Serves a library for the block. Yields the page's address, and one that leads there once.

    The second is for starting a browser, whose command line other users can read. The default port
    is the library's own, so that after a restart the page finds any answers that were not saved.
    """
    session, token, ticket = Session(library), secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with contextlib.ExitStack() as stack:
        stack.callback(session.ranker.stop)
        usual = _PORTS[int(session.key, 16) % len(_PORTS)]
        server = _listen(create_app(session, token, ticket), [usual, 0] if port is None else [port])
        thread = threading.Thread(target=server.run, name="server", daemon=True)
        thread.start()
        stack.callback(server.trigger.pull_trigger, server.close)
        stack.callback(server.task_dispatcher.shutdown, timeout=600)  # An apply may be at work.
        root = f"http://{_HOST}:{server.effective_port}"
        yield f"{root}/{token}/", f"{root}/{ticket}/"


def create_app(session: Session, token: str, ticket: str) -> flask.Flask:
    """The application. The page is at /`token`/, and /`ticket`/ redirects there once."""
    app = flask.Flask(__name__, static_folder=None, template_folder="web")
    app.config["MAX_CONTENT_LENGTH"] = 1 << 28
    request, tickets = flask.request, [ticket]

    @app.before_request
    def guard() -> Any:
        port = request.environ["SERVER_PORT"]
        if request.headers.get("Host") not in (f"{_HOST}:{port}", f"localhost:{port}"):
            flask.abort(403, "This page answers only at its own address.")
        origin, own = request.headers.get("Origin"), f"http://{request.host}"
        if origin != own and (origin or request.method not in ("GET", "HEAD")):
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

    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    for kind in (OSError, StorageError):  # No fault of a step, so the page is to send it again.
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 503))
    app.register_error_handler(HTTPException, lambda x: ({"error": x.description}, x.code))
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")
    return app


def _routes(session: Session) -> flask.Blueprint:
    routes, request = flask.Blueprint("review", __name__), flask.request

    def checked(row: int) -> int:
        return row if 0 <= row < len(session.images) else flask.abort(404)

    def body(name: str, kind: type) -> Any:
        value = sent.get(name) if isinstance(sent := request.get_json(), dict) else None
        return value if isinstance(value, kind) else flask.abort(400, f"{name} is missing.")

    @routes.get("/")
    def page() -> str:
        data = {
            "images": [image.name for image in session.images],
            "ids": [image.id for image in session.images],
            "storage": f"tagjax unsaved v1 {session.key}",
        }
        title = os.fsencode(Path(session.library.given_source).name).decode(errors="replace")
        return flask.render_template("served.html", title=title, data=data)

    @routes.get("/web/<name>")
    def asset(name: str) -> flask.Response:
        if name not in _ASSETS:
            flask.abort(404)
        kind = "text/css" if name.endswith(".css") else "text/javascript"  # Windows may misguess.
        return flask.send_from_directory("web", name, mimetype=kind)

    @routes.get("/<any(thumbnail, full):size>/<int:row>")
    def pixels(size: str, row: int) -> flask.Response:
        library, image = session.library, session.image(checked(row)) or flask.abort(404)
        try:
            if size == "full":
                data, kind = full_size.for_browser(library.collection.load(image.name), image.name)
            else:
                with features.open_reader(library, [image]) as reader:
                    data = next(reader.thumbnails([image.name])) or flask.abort(404)
                kind = "image/webp"
        except InputError:
            flask.abort(404)
        return flask.Response(
            data, mimetype=kind, headers={"Cache-Control": "private, max-age=600"}
        )

    @routes.get("/api/<any(status, overview, vocabulary, doubtful):name>")
    def view(name: str) -> views.Json:
        return getattr(views, name)(session)

    @routes.get("/api/tag")
    def tag() -> views.Json:
        return views.tag(session, request.args["name"])

    @routes.get("/api/image/<int:row>")
    def image(row: int) -> views.Json:
        return views.image(session, checked(row))

    @routes.get("/api/why/<int:row>")
    def why(row: int) -> views.Json:
        return views.why(session, checked(row), request.args["tag"])

    @routes.get("/api/search")
    def search() -> views.Json:
        like = request.args.get("like", type=int)
        return views.search(session, request.args.get("words", ""), like and checked(like))

    @routes.post("/api/steps")
    def steps() -> views.Json:
        return {"warnings": session.save(body("steps", list))}

    @routes.post("/api/refresh")
    def refresh() -> views.Json:
        session.refresh(wait=False)
        return {}

    @routes.route("/api/<any(apply, undo):action>", methods=["GET", "POST"])
    def change_files(action: str) -> views.Json:
        if request.method == "POST":
            return views.perform(session, action, body("digest", str))
        return views.preview(session, action)

    return routes


def _listen(app: flask.Flask, ports: list[int]) -> Any:
    """A server on the first of `ports` that is free."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Thumbnails always queue.
    for port in ports:
        try:
            return waitress.create_server(app, host=_HOST, port=port, threads=8)
        except OSError as error:
            reason = error.strerror
    raise InputError(f"Cannot listen on port {port} ({reason}); choose another --port.")
