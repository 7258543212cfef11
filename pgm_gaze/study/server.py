"""The study over HTTP, for a browser on the same computer. It needs the extra `study`."""

import io
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import cast

import filelock
from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from PIL import Image, ImageFilter
from waitress.server import TcpWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from pgm_gaze.exceptions import InputError
from pgm_gaze.study.plan import Plan
from pgm_gaze.study.recordings import Session
from pgm_gaze.study.running import Study
from pgm_gaze.vision.images import read_image

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**23  # bytes
MAX_SHARP_SIDE, MAX_BLURRED_SIDE = 2560, 512  # pixels
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@contextmanager
def open_server(plan: Plan, port: int) -> Iterator[TcpWSGIServer]:
    """Lock a study's directory, connect its tracker, and bind a server to the loopback interface.

    Parameters
    ----------
    plan : Plan
    port : int
        0 selects a free port.

    Yields
    ------
    TcpWSGIServer
        It listens on the address from its `getsockname`, and responds once its `run` is called.

    Raises
    ------
    InputError
        If the study is running already, the port is in use, or the tracker is unreachable.
    """
    lock = filelock.FileLock(plan.directory / ".running", blocking=False)
    try:
        with lock, closing(Study(plan)) as study:
            if plan.protocol.source == "gazepoint":
                study.connect_tracker()
            try:
                server = create_server(
                    create_app(study), host=HOST, port=port, max_request_body_size=MAX_REQUEST_BYTES
                )
            except OSError as error:
                raise InputError(f"cannot use port {port} ({error.strerror}): see --port") from None
            with closing(server):
                yield cast(TcpWSGIServer, server)
    except filelock.Timeout:
        raise InputError(f"the study in {plan.directory} is running already") from None


def create_app(study: Study) -> Flask:
    """Create the WSGI application that serves the page and the JSON API of `study`."""
    app = Flask(__name__, static_folder="page")
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # prevents DNS rebinding

    def get_session(token: str) -> Session:
        session = study.sessions.get(token)
        if session is None or session.is_deleted:
            abort(404, "this study has no such viewer")
        return session

    @app.before_request
    def refuse_other_origins() -> None:
        expected_origin = f"http://{request.host}"
        site = request.headers.get("Sec-Fetch-Site", "none")
        is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        is_cross_origin = site not in ("none", "same-origin") and not is_link
        if is_cross_origin or request.headers.get("Origin", expected_origin) != expected_origin:
            abort(403, "cross-origin requests are refused")
        if request.method == "POST" and not isinstance(request.json, dict):
            abort(400, "expected a JSON object")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def describe_error(error: Exception) -> ResponseReturnValue:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 500
        return {"error": str(error)}, 400 if isinstance(error, InputError) else 503

    @app.get("/")
    def get_page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/clock")
    def get_clock() -> ResponseReturnValue:
        return {"ms": 1000 * time.perf_counter()}

    @app.get("/welcome")
    def get_welcome() -> ResponseReturnValue:
        return study.describe_welcome()

    @app.post("/viewers")
    def start_session() -> ResponseReturnValue:
        return {"token": study.start_session().token}

    @app.get("/viewers/<token>")
    def get_next_step(token: str) -> ResponseReturnValue:
        return study.describe_next_step(get_session(token))

    @app.post("/viewers/<token>/calibration")
    def calibrate(token: str) -> ResponseReturnValue:
        return study.calibrate(get_session(token))

    @app.post("/viewers/<token>/<int:index>")
    def finish_step(token: str, index: int) -> ResponseReturnValue:
        return {"outcome": study.finish_step(get_session(token), index, request.get_json())}

    @app.get("/viewers/<token>/<int:index>/<any(sharp, blurred):version>")
    def get_image(token: str, index: int, version: str) -> Response:
        """Decode with `read_image`, so that viewers and models get the same pixels."""
        session = get_session(token)
        if index >= len(session.steps) or "image" not in session.steps[index]:
            abort(404, "that step has no image")
        image = Image.fromarray(read_image(study.get_image_path(session.steps[index])))
        image.thumbnail((MAX_BLURRED_SIDE if version == "blurred" else MAX_SHARP_SIDE,) * 2)
        if version == "blurred":
            sigma = session.protocol.blur * max(image.size)
            image = image.filter(ImageFilter.GaussianBlur(sigma))
        content = io.BytesIO()
        image.save(content, "BMP")  # compression gains nothing on the loopback interface
        return Response(content.getvalue(), mimetype="image/bmp")

    return app
