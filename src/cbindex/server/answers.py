"""Answers as JSON, and every error as `{"detail": "what went wrong"}`."""

import json
import os
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from cbindex.errors import CbindexError, InputError, MissingExtraError, MissingIdError, StoreError


@dataclass
class ErrorAnswer:
    detail: str


ERROR_ANSWERS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorAnswer, "description": "The request is refused"},
    503: {"model": ErrorAnswer, "description": "The server is busy, or the store cannot be read"},
}
_STATUSES = {MissingIdError: 404, InputError: 422, MissingExtraError: 415, StoreError: 503, CbindexError: 422}


class Json(JSONResponse):
    """Takes dataclasses and paths. It writes ASCII, so that a file name that is not UTF-8 survives."""

    def render(self, content: Any) -> bytes:
        return encoded(content)


def encoded(content: Any) -> bytes:
    text = json.dumps(content, separators=(",", ":"), default=_plain)
    if "Infinity" in text or "NaN" in text:  # JSON has no such numbers, so they become null
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    return text.encode()


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else vars(value)


def busy() -> HTTPException:
    return HTTPException(503, "the server is busy: try again in a moment", {"Retry-After": "1"})


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(CbindexError)
    async def refused(_: Request, error: CbindexError) -> Json:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return Json(ErrorAnswer(str(error)), status)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Json:
        causes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:4])
        return Json(ErrorAnswer("; ".join(causes)), 422)
