"""The report inside Airflow's API server. Nothing in it answers without Airflow's login."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from touchline.errors import TouchlineError
from touchline.workspace import Workspace

PRIVATE = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}


def report_app(folder: Path | str | None = None) -> FastAPI:
    """Every Airflow process makes this, so the pages are imported only on a request."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(_only_logged_in)
    app.mount("/static", StaticFiles(packages=[("touchline.report", "static")]))

    @app.get("/")
    def index() -> Response:
        from touchline.report.site import live_html

        return HTMLResponse(live_html())

    @app.get("/pages/{name}")
    def page(name: str, request: Request) -> Response:
        from touchline.report.site import PAGES, page_json

        if name not in PAGES:
            raise HTTPException(404)
        try:
            made = page_json(Workspace.open(folder), name, request.query_params)
        except TouchlineError as error:
            return PlainTextResponse(str(error), 500)
        return Response(made, media_type="application/json")

    return app


async def _only_logged_in(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    """As middleware, since a dependency would leave the static files open."""
    from airflow.api_fastapi.app import get_auth_manager
    from airflow.api_fastapi.auth.managers.base_auth_manager import COOKIE_NAME_JWT_TOKEN
    from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
    from airflow.api_fastapi.core_api.security import resolve_user_from_token

    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    try:
        user = await resolve_user_from_token(request.cookies.get(COOKIE_NAME_JWT_TOKEN) or bearer)
    except HTTPException:
        return PlainTextResponse("Log in to Airflow first.", 401)
    if not get_auth_manager().is_authorized_view(access_view=AccessView.WEBSITE, user=user):
        return PlainTextResponse("Your Airflow role may not see this.", 403)
    response = await answer(request)
    response.headers.update(PRIVATE)
    return response
