"""The routes of `serve`."""

import asyncio
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from compalign_ray import __version__
from compalign_ray.errors import InputError
from compalign_ray.inference.explaining import explained
from compalign_ray.inference.predictor import Predictor, RowPredictor
from compalign_ray.inference.refusals import answer_or_refuse
from compalign_ray.serving.answers import FORMS, AnswerForm, Health, Refusal
from compalign_ray.serving.batching import BATCH_ROWS, RequestBatcher
from compalign_ray.serving.limits import BODY_SECONDS, LIMITS, MAX_BODY_BYTES, MAX_OPEN_REQUESTS
from compalign_ray.serving.page import PAGE_HEADERS, docs_page
from compalign_ray.serving.questions import TOO_LARGE, Body, read_question

_log = logging.getLogger("uvicorn.error")
_ROUTES = "The routes are POST /predict, GET /health, GET /docs and GET /openapi.json."
_REFUSALS = {
    400: "The body is not JSON.",
    408: "The body did not arrive in time.",
    413: "The request is over a limit of size.",
    422: "The body has the wrong shape, or a row that the model cannot read.",
    503: "Too many requests are open. Try again.",
}


class _Service:
    """Answers `POST /predict`."""

    def __init__(self, model: RowPredictor[Any], form: AnswerForm, batch_rows: int) -> None:
        self._model = model
        self._form = form
        self._batcher = RequestBatcher(model, batch_rows)
        self._open_requests = 0

    async def predict(self, request: Request) -> Response:
        """Predict for each text or row, as the command `predict` does."""
        try:
            with self._counted():
                return _json(await self._answers(await _body_of(request)))
        except InputError as error:
            raise HTTPException(HTTPStatus(422), str(error)) from None
        except HTTPException:
            raise
        except Exception as error:
            # The error's own message is left out, since it may quote a text.
            _log.error("A request failed with %s at\n%s", type(error).__name__, _places(error))
            message = f"The model failed on this request, with {type(error).__name__}. The server's log says where."
            raise HTTPException(HTTPStatus.INTERNAL_SERVER_ERROR, message) from None

    async def _answers(self, data: bytes) -> dict[str, Any]:
        question = read_question(data, self._model)
        result, refusals = await self._batcher.answer(question.columns)
        if refusals:
            raise InputError(f"{question.key}[{min(refusals)}]: {refusals[min(refusals)]}")
        result = result.with_choices(question.body.top, question.body.abstain)
        if question.body.explain:  # which only a classifier has let pass
            result = await asyncio.to_thread(explained, cast(Predictor, self._model), question.columns, result)
        return self._form.write(self._model, question.columns, result)

    @contextmanager
    def _counted(self) -> Iterator[None]:
        if self._open_requests >= MAX_OPEN_REQUESTS:
            message = f"{MAX_OPEN_REQUESTS} requests are open already. Try again, and put more texts in each request."
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, message, {"Retry-After": "1"})
        self._open_requests += 1
        try:
            yield
        finally:
            self._open_requests -= 1


def create_app(model: RowPredictor[Any], batch_rows: int = BATCH_ROWS) -> FastAPI:
    """Return the ASGI application that serves a model."""
    described = {key: model.description[key] for key in ("study", "cell", "trial")}
    described |= {"columns": model.columns, "labels": model.labels}
    first, _ = answer_or_refuse(model, [["zqxj"] for _ in model.columns])  # which spends seconds on setting up
    form = FORMS[type(first)]
    # FastAPI's own pages load their scripts from other hosts.
    app = FastAPI(title=described["study"], version=__version__, docs_url=None, redoc_url=None)
    body = {"schema": Body.model_json_schema(), "example": {"rows": [dict.fromkeys(model.columns, "")]}}
    app.post(
        "/predict",
        response_model=form.schema,
        responses={code: {"model": Refusal, "description": text} for code, text in _REFUSALS.items()},
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": body}}},
    )(_Service(model, form, batch_rows).predict)

    @app.get("/health")
    async def health() -> Health:
        """Say which model is loaded, and what the limits are. It answers also while the model is busy."""
        return Health(status="ok", model=described, limits=LIMITS)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(docs_page(app.openapi(), described), headers=PAGE_HEADERS)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.exception_handler(HTTPException)
    async def refuse(_request: Request, error: HTTPException) -> Response:
        is_misdirected = error.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        message = f"{error.detail}. {_ROUTES}" if is_misdirected else error.detail
        return _json({"error": message}, status_code=error.status_code, headers=error.headers)

    return app


async def _body_of(request: Request) -> bytes:
    """Read the body, and refuse it as soon as its header, or else the part that has come, is over the limit."""
    too_large = HTTPException(
        TOO_LARGE, f"The body is over {MAX_BODY_BYTES:,} bytes. Divide it among several requests."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    data = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                data += chunk
                if len(data) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        message = f"The body did not arrive whole within {BODY_SECONDS} seconds. Check its Content-Length."
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
    return bytes(data)


def _json(content: dict[str, Any], **options: Any) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json", **options)


def _places(error: Exception) -> str:
    return "".join(traceback.format_tb(error.__traceback__)).rstrip()
