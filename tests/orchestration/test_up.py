import signal
import stat
from datetime import timedelta
from zoneinfo import ZoneInfo

import psutil
import pytest
from aiosmtpd.controller import Controller

from tests.orchestration.live import DAILY, HOURLY, Up, free_port, until
from tests.support import Site
from touchline import clock

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("up")]

# A zone where it is now about noon, so that no test straddles midnight.
ZONE = f"Etc/GMT{clock.now().hour - 12 or -1:+d}"
TODAY = clock.local_day(clock.now(), ZONE)
DAG = f"/api/v2/dags/{DAILY}"
SUCCESS = dict.fromkeys(
    ["ingest", "check_inputs", "attribute", "check_outputs", "publish"], ("success", 1)
)


def ago(days):
    return TODAY - timedelta(days)


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(envelope.content.decode())
        return "250 OK"


@pytest.fixture(scope="module")
def mail():
    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("up"))
    site.configure(
        """
        [notify]
        notifier = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
        [notify.arguments]
        to = "growth@example.com"
        from_email = "touchline@example.com"
        subject = "{{ ti.task_id }} failed on {{ macros.touchline.data_day(dag_run, dag) }}"
        html_content = "{{ exception | e }}"
        """,
        top=f"timezone = '{ZONE}'",
    )
    rows = "".join(
        f"u{n},{ago(n + 1)} 23:00,first,\nu{n},{ago(n)} 00:30,day{n},{n}\n" for n in range(25)
    )
    site.drop("touchpoints/log.csv", "user_id,timestamp,channel,value\n" + rows)
    return site


@pytest.fixture(scope="module")
def up(site, mail):
    with pytest.MonkeyPatch.context() as patch:
        smtp = f"smtp://127.0.0.1:{mail.port}?disable_ssl=true&disable_tls=true"
        patch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", smtp)
        with Up(site.root) as running:
            yield running


def test_the_scheduled_run_publishes_yesterday_and_announces_its_tables(up, site):
    assert up.finished("scheduled") == ["success"]
    assert site.credit() == {"day1": 1}
    events = up.get("/api/v2/assets/events")["asset_events"]
    assert "touchline.channel_credit" in {event["name"] for event in events}
    assert up.get(f"{DAG}/details")["doc_md"]


def test_a_manual_run_with_no_logical_date_means_yesterday(up, site):
    up.finished("scheduled")
    assert up.trigger(models=["first_touch"]) == SUCCESS
    assert site.credit(ago(1), model="first_touch") == {"first": 1}
    assert site.credit(ago(1)) == {"day1": 1}


def test_the_forms_day_beats_the_logical_date(up, site):
    assert up.trigger(clock.now().isoformat(), day=str(ago(3))) == SUCCESS
    assert site.credit(ago(3)) == {"day3": 1}


def test_a_parallel_backfill_publishes_its_days(up, site):
    first, last = (clock.day_start(ago(n), ZONE).astimezone(ZoneInfo(ZONE)) for n in (23, 20))
    assert up.backfill(first, last) == ["success"] * 4
    assert [site.credit(ago(n)) for n in range(19, 25)] == [
        {},
        *({f"day{n}": 1} for n in range(20, 24)),
        {},
    ]


def test_a_block_is_not_retried_is_notified_and_can_be_overridden_in_the_form(up, site, mail):
    day = str(ago(5))
    site.drop("touchpoints/bad.csv", f"user_id,timestamp,channel\n,{day},a\n")
    tasks = up.trigger(day=day)
    assert (tasks["check_inputs"], tasks["publish"][0]) == (("failed", 1), "upstream_failed")
    assert site.credit(ago(5)) == {}
    [message] = until(lambda: mail.handler, 30)
    assert f"check_inputs failed on {day}" in message

    assert up.trigger(day=day, accept=["stopped_files"], reason="a test export") == SUCCESS
    assert site.credit(ago(5)) == {"day5": 1}
    assert site.rows("SELECT reason, accepted_by FROM acceptances") == [("a test export", "admin")]


def test_a_mistyped_field_fails_rather_than_running_yesterday(up):
    assert up.trigger(date=str(ago(4)))["ingest"] == ("failed", 1)


def test_an_hour_with_no_campaign_succeeds(up):
    assert set(up.finished("scheduled", dag=HOURLY)) == {"success"}


def test_a_bad_campaign_fails_alone_and_a_backfill_publishes_its_hours(up, site):
    events = "".join(
        f"u{n},{ago(2)} 0{n}:30,{name},exposure\n" for n in range(9) for name in ("bad", "good")
    )
    site.drop("campaigns/all.csv", f"campaign,shares,end\nbad,half and half,{ago(2)}\n")
    header = "user_id,timestamp,campaign,event\n"
    site.drop("campaign_events/log.csv", header + events, at=clock.now().isoformat())
    exposed = "SELECT campaign, hour(as_of), exposed_users FROM cohort_hourly ORDER BY ALL"

    tasks = up.trigger(dag=HOURLY, hour=f"{ago(2)}T03:00")
    assert [tasks[name] for name in ("bad", "good")] == [("failed", 1), ("success", 1)]
    assert up.finished("manual", dag=HOURLY) == ["failed"]
    assert site.rows(exposed) == [("good", 3, 3)]

    site.drop("campaigns/all.csv", f"campaign,end\nbad,{ago(2)}\n")
    first, last = clock.cutoffs(ago(2), ZONE)[4:6]
    assert up.backfill(first, last, dag=HOURLY) == ["success"] * 2
    assert site.rows(exposed) == [(name, n, n) for name in ("bad", "good") for n in (3, 5, 6)]


def test_no_log_reports_a_leak_or_a_plugin_that_is_loaded_twice(up):
    logs = "".join(file.read_text() for file in up.home.rglob("*.log"))
    assert "check_" in logs
    assert [own for own in ("leaked semaphore", "already registered") if own in logs] == []


def test_it_is_private_and_leaves_no_process(up):
    family = up.family()
    pids = {process.pid for process in family}  # of which a task's may end meanwhile
    listening = {
        connection.laddr.ip
        for connection in psutil.net_connections()
        if connection.pid in pids and connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    assert stat.S_IMODE((up.home / "passwords.json").stat().st_mode) == 0o600
    assert up.api.get(DAG, headers={"Authorization": ""}).status_code == 401
    up.process.send_signal(signal.SIGTERM)
    assert up.process.wait(60) == 0
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []


def test_a_dag_that_cannot_load_stops_up_with_the_cause(tmp_path):
    site = Site(tmp_path / "100% é%20")
    site.configure('[notify]\nnotifier = "airflow.providers.smtp.Typo"')
    with pytest.raises(AssertionError, match="Cannot use the notifier"):
        Up(site.root)
