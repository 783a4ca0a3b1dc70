"""The review page's server. It listens on loopback and answers only the page that it gave out."""

import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from fed_ecg.errors import FedEcgError
from fed_ecg.progress import log
from fed_ecg.recordings.recording import SAME_BEAT
from fed_ecg.recordings.saved_labels import Label, Seconds
from fed_ecg.reviewing.session import Session
from fed_ecg.reviewing.views import Json, Views

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Time = Annotated[float, Query(ge=-1e7, le=1e7)]


class Change(BaseModel):
    revision: int  # of the state that the person was looking at


class Answer(Change):
    label: Label
    time: Seconds = 0
    group: int | None = None


def serve(session: Session, port: int, browser: bool) -> None:
    """Serve the page until it is finished or the process is told to stop."""
    token = secrets.token_urlsafe(18)

    def finish() -> None:
        server.should_exit = True

    app = guarded(page_app(session, finish), token)
    config = uvicorn.Config(app, log_config=None, proxy_headers=False, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    try:
        listener = socket.create_server((HOSTS[0], port))
    except OSError as error:
        raise FedEcgError(f"cannot listen on port {port}; choose another --port") from error
    address = f"http://{HOSTS[0]}:{listener.getsockname()[1]}/{token}/"
    log.info(f"Review {session.recording.name} at {address}")
    log.info("Labels are saved as you go. Finish on the page, or Ctrl-C here, writes the outputs.")
    if browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    # In a thread of its own, uvicorn leaves signals to us and doesn't mind a notebook's event loop.
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    with listener:
        thread.start()
        try:
            while thread.is_alive():
                time.sleep(0.1)
        except KeyboardInterrupt, SystemExit:
            finish()
            thread.join()


def guarded(page: FastAPI, token: str) -> FastAPI:
    """Put the page under a secret path, and refuse other hosts' names and other sites' pages."""
    app = FastAPI(openapi_url=None)
    app.mount(f"/{token}", page)

    @app.middleware("http")
    async def guard(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host", "")
        if not (
            host.partition(":")[0] in HOSTS
            and request.headers.get("origin", f"http://{host}") == f"http://{host}"
            and request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
            and secrets.compare_digest(
                request.scope["path"][1:].split("/")[0].encode(), token.encode()
            )
        ):
            return Response("Open the address that `fed-ecg review` printed.", 403, HEADERS)
        response = await handle(request)
        response.headers.update(HEADERS)
        return response

    return app


def page_app(session: Session, finish: Callable[[], None]) -> FastAPI:
    """The handlers are coroutines that never wait, so they run one at a time."""
    app, views, revision = FastAPI(openapi_url=None), Views(session), 0

    def advance(change: Change) -> None:
        nonlocal revision
        if change.revision != revision:
            raise FedEcgError("the labels were changed in another tab; look again")
        revision += 1

    @app.exception_handler(FedEcgError)
    @app.exception_handler(OSError)
    async def explain(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": f"Nothing was saved: {error}"}, 409)

    @app.get("/state")
    async def state() -> Json:
        return views.recording() | views.state() | {"revision": revision}

    @app.get("/window")
    async def window(start: Time, stop: Time) -> Json:
        return views.window(start, max(stop, start + 0.1))

    @app.get("/beat")
    async def beat(time: Time, move: int = 0, among: int | None = None) -> Json:
        return views.beat(time, move, among)

    @app.post("/answer")
    async def answer(answer: Answer) -> Json:
        advance(answer)
        if answer.time > session.recording.seconds:
            raise FedEcgError("that is after the recording's end")
        if answer.group is None:
            nearest = views.beat(answer.time)["time"]
            times = [nearest if abs(nearest - answer.time) <= SAME_BEAT else answer.time]
        elif not (times := views.open_members(answer.group).tolist()):
            raise FedEcgError("each beat of this group has a label of its own")
        session.answer(answer.label, times)
        return await state() | {"beats": len(times)}

    @app.post("/undo")
    async def undo(change: Change) -> Json:
        advance(change)
        step = session.undo()
        undone = step and {"label": step.label, "time": step.times[0], "beats": len(step.times)}
        return await state() | {"undone": undone}

    @app.post("/finish")
    async def end() -> None:
        finish()

    @app.get("/plotly.js")
    async def plotly() -> Response:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app
