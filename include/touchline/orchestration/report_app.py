"""The report inside Airflow's API server. Nothing in it answers without Airflow's login."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from touchline.errors import TouchlineError
from touchline.workspace import Workspace

PRIVATE = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}


def report_app() -> FastAPI:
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
            if not (offered := _workspaces(request.state.user)):
                return PlainTextResponse("You may read the DAGs of no Touchline workspace.", 403)
            if (chosen := request.query_params.get("workspace", min(offered))) not in offered:
                raise HTTPException(404)
            made = page_json(offered[chosen], name, request.query_params, sorted(offered), chosen)
        except (TouchlineError, OSError) as error:
            return PlainTextResponse(str(error), 500)
        return Response(made, media_type="application/json")

    return app


def _workspaces(user: Any) -> dict[str, Workspace]:
    """By name: those whose daily DAG the user may read."""
    from airflow.api_fastapi.app import get_auth_manager
    from airflow.models.asset import AssetModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    from touchline.orchestration.deployment import GROUP, Deployment

    ours = select(AssetModel.extra).where(AssetModel.group == GROUP, AssetModel.active.has())
    with create_session() as session:
        found = [Deployment.announced(extra) for extra in session.scalars(ours) if extra]
    readable = get_auth_manager().get_authorized_dag_ids(user=user)
    return {own.name: own.workspace for own in found if own.dag_id("attribution_daily") in readable}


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
    request.state.user = user
    response = await answer(request)
    response.headers.update(PRIVATE)
    return response
