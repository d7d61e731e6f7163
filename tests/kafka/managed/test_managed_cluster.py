"""A broker as a service runs it: tokens that run out, forbidden settings, and no right by default."""

import asyncio
import base64
import os
import re
import sys
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import polars as pl
import pytest
from aiokafka.protocol.metadata import MetadataRequest
from click.testing import CliRunner
from confluent_kafka.admin import AclBinding, AclBindingFilter

from tests.kafka.broker import JavaBroker
from tests.kafka.commands.test_forget import configs
from tests.kafka.deployment import until
from tests.kafka.managed.token_server import SECRET, TokenServer
from tests.kafka.traffic import assert_once, flowing, transactions
from worker.cli import main
from worker.kafka.client.cluster import connect
from worker.kafka.client.tokens import tokens_for
from worker.settings import SettingsError, load
from worker.settings.worker import ROLES

SESSION = 2
"""Seconds, after which the broker hangs up on a login."""
PAGE = (Path(__file__).parents[3] / "docs/clusters.md").read_text()


@pytest.fixture(scope="module")
def broker(start_broker):
    listener = "listener.name.sasl_plaintext.oauthbearer"
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:root",
        "create.topic.policy.class.name": "Policy",
        "alter.config.policy.class.name": "Policy",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{listener}.connections.max.reauth.ms": SESSION * 1000,
        f"{listener}.sasl.server.callback.handler.class": "Validator",
        f"{listener}.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
    }
    plugins = list(Path(__file__).parent.glob("*.java"))
    broker = start_broker(lambda: JavaBroker(settings, ["SASL_PLAINTEXT"], plugins=plugins))
    yield broker
    broker.kill()


@pytest.fixture
def server():
    server = TokenServer()
    yield server
    server.close()


@pytest.fixture
def login(broker, server):
    return {
        "kafka.broker": broker.addresses["SASL_PLAINTEXT"],
        "kafka.protocol": "SASL_PLAINTEXT",
        "kafka.mechanism": "OAUTHBEARER",
        "kafka.oauth.token_url": server.url,
        "kafka.oauth.client_id": "root",
        "kafka.oauth.client_secret": SECRET,
        "kafka.oauth.scope": "kafka",
        "kafka.oauth.extensions.logicalCluster": "lkc-1",
        "kafka.oauth.extensions.identityPoolId": "pool-1",
    }


def loaded(settings):
    return load(assignments=[f"{key}={value}" for key, value in settings.items()], environ={})


def test_a_worker_outlives_its_tokens_and_an_outage_of_their_server(bare, login, server):
    bare.settings |= login
    server.seconds = 3
    bare.command("topics")
    worker = bare.start()
    worker.wait_for("partition taken", 6)
    with flowing(bare) as sent:
        time.sleep(2 * server.seconds)
        assert [event for event in worker.events() if event["level"] != "info"] == []
        assert len(worker.events("partitions assigned")) == 1
        server.answer = 503, {}
        asked, began = server.asked, time.monotonic()
        assert "HTTP 503" in worker.wait_for("token not renewed")["cause"]
        time.sleep(server.seconds)
        assert server.asked - asked <= time.monotonic() - began + 1
        server.answer = None
    assert_once(bare, sent)
    worker.stop()
    assert not any(secret in worker.log.read_text() for secret in (SECRET, *server.granted))


def test_a_connection_is_replaced_before_the_broker_hangs_up(site, login, server):
    async def ask_throughout():
        async with connect(loaded(login).kafka) as cluster:
            client, used, end = cluster._client, set(), time.monotonic() + 1.2 * SESSION
            while time.monotonic() < end:
                # Unlike the cluster's own questions, these are not tried again.
                await asyncio.gather(*(client.send(1, MetadataRequest([])) for _ in range(3)))
                used.add(client._conns[1, 0])
            return len(used)

    assert asyncio.run(ask_throughout()) >= 2
    assert server.asked == 1


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"kafka.oauth.client_secret": "mistyped"}, "HTTP 401, invalid_client. Check kafka.oauth.client_id"),
        ({"kafka.oauth.scope": "mail"}, 'refuses the token: {"status":"insufficient_scope"'),
        ({"kafka.oauth.extensions.identityPoolId": "pool-2"}, "identityPoolId"),
    ],
)
def test_a_refused_login_says_why_and_shows_no_secret(bare, login, server, wrong, complaint):
    said = bare.command("topics", settings=login | wrong, code=1)
    assert complaint in said
    assert not any(secret in said for secret in (SECRET, "mistyped", *server.granted))


def test_a_token_server_that_is_down_or_gives_no_token_is_named(bare, login, server):
    for body in ("<html>", {"access_token": "two\x01words"}, {"access_token": "a", "expires_in": 0}):
        server.answer = 200, body
        assert "its answer is not a token" in bare.command("topics", settings=login, code=1)
    server.close()
    said = bare.command("topics", settings=login, code=1)
    assert f"cannot get a token from {server.url}" in said
    assert "Connection refused" in said


def test_no_repr_shows_a_secret(login):
    settings = loaded(login)
    tokens = tokens_for(settings.kafka)
    token = asyncio.run(tokens.token())
    shown = repr([settings, settings.kafka.oauth, tokens, vars(tokens)])
    assert SECRET not in shown
    assert token not in shown


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"kafka.oauth.token_url": "http://login.example.com/token"}, "must be https"),
        ({"kafka.oauth.token_url": "http://localhost.example.com/token"}, "must be https"),
        ({"kafka.oauth.token_url": "https://ann:hunter2@login.example.com/token"}, "no login in it"),
        ({"kafka.oauth.client_secret": ""}, "needs oauth.token_url"),
        ({"kafka.oauth.extensions.pool_id": "1"}, "name of letters"),
        ({"kafka.password": "hunter2"}, "takes no username or password"),
        ({"kafka.mechanism": "AWS_MSK_IAM"}, "needs aws_region"),
        ({"kafka.aws_region": "eu-west-1"}, "needs the mechanism AWS_MSK_IAM"),
        ({"kafka.mechanism": "PLAIN", "kafka.protocol": "SSL"}, "needs the mechanism OAUTHBEARER"),
    ],
)
def test_a_login_that_is_partial_or_would_be_ignored_is_refused(login, wrong, complaint):
    with pytest.raises(SettingsError, match=complaint) as refusal:
        loaded(login | wrong)
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def aws(broker, monkeypatch, tmp_path):
    """Made-up credentials, and nowhere else for AWS's chain to look."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    return {
        "kafka.broker": broker.addresses["SASL_PLAINTEXT"],
        "kafka.protocol": "SASL_PLAINTEXT",
        "kafka.mechanism": "AWS_MSK_IAM",
        "kafka.aws_region": "eu-west-1",
    }


def test_msk_gets_a_token_from_the_signer(bare, aws):
    token = asyncio.run(tokens_for(loaded(aws).kafka).token())
    query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query))
    assert query["Action"] == "kafka-cluster:Connect"
    assert re.fullmatch(r"MADEUP/\d{8}/eu-west-1/kafka-cluster/aws4_request", query["X-Amz-Credential"])
    # Only AWS can check the signature, but the token does reach the broker.
    assert "the broker refuses the token" in bare.command("topics", settings=aws, code=1)


def test_msk_names_what_it_lacks(bare, aws, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "AWS_SECRET_ACCESS_KEY" in bare.command("topics", settings=aws, code=1)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    assert "pip install 'oddsmith[msk]'" in bare.command("topics", settings=aws, code=1)


def test_forbidden_settings_are_dropped_with_their_cost(bare):
    said = bare.command("topics")
    refused = {"segment.bytes", "segment.ms", "min.cleanable.dirty.ratio", "min.insync.replicas"}
    assert set(re.findall(r"refuses (\S+) on", said)) == refused | {"max.compaction.lag.ms"}
    assert f"lag.ms on {bare.topics.name('state')}, so erased state may stay there for ever" in said
    assert configs(bare, "state")["cleanup.policy"] == "compact"
    assert configs(bare, "log")["retention.ms"] == "2592000000"
    assert "erased state may stay there for ever: Not on this plan" in bare.command("topics")


def test_a_required_setting_is_never_dropped(bare):
    said = bare.command("topics", settings={"topics.state": f"{bare.topics.prefix}uncompacted"}, code=1)
    assert "uncompacted: No compaction on this plan" in said


def printed(site):
    """The rows of each section that a dry run prints."""
    *sections, _ = site.command("topics", "--dry-run").split("\n\n")
    return [[line.split() for line in section.splitlines()[1:]] for section in sections]


def grant(site, user, rows):
    rules = [
        AclBinding(kind.replace("-", "_"), name, pattern, user, "*", operation.replace("eC", "e_C"), "allow")
        for kind, name, pattern, operations in rows
        for operation in operations.split(",")
    ]
    own = AclBindingFilter("any", None, "any", user, None, "any", "any")
    count = len(site.admin.describe_acls(own).result()) + len(rules)
    for created in site.admin.create_acls(rules).values():
        created.result()
    until(lambda: len(site.admin.describe_acls(own).result()) == count)


def test_what_a_dry_run_prints_is_enough_to_run(bare, login, tmp_path):
    bare.settings |= login | {"kafka.oauth.client_id": "ann"}
    topics, to_run, to_operate, _ = printed(bare)
    grant(bare, "User:ann", to_run)
    assert "--dry-run` prints what to ask" in bare.command("topics", code=1)
    for role, (name, partitions, _, *settings) in zip(ROLES, topics, strict=True):
        assert name == bare.topics.name(role)
        required = dict(each.rstrip("*").split("=") for each in settings if each.endswith("*"))
        bare.create(role, int(partitions.removeprefix("partitions=")), required)
    assert "erased state may stay" in bare.command("topics")
    sent = transactions(0, 50)
    bare.produce("transactions", [*sent, b"not JSON"])
    worker = bare.start()
    assert_once(bare, sent)
    bare.wait_for("rejected", 1)
    assert "acme" in bare.command("status")
    bare.command("apply", settings={"review.share": 0.02})
    bare.command("forget", "acme", "--yes")
    worker.stop()

    grant(bare, "User:ann", to_operate)
    pl.DataFrame(transactions(50, 60)).write_csv(tmp_path / "more.csv")
    bare.command("send", tmp_path / "more.csv")
    bare.command("record", "--out", tmp_path / "recording")
    bare.admin.delete_consumer_groups([bare.topics.group])[bare.topics.group].result()
    assert "resuming" in bare.command("topics", "--resume")


def test_the_printed_acls_for_creating_are_enough(bare, login):
    bare.settings |= login | {"kafka.oauth.client_id": "bob"}
    _, to_run, _, to_create = printed(bare)
    grant(bare, "User:bob", to_run + to_create)
    assert "began the log" in bare.command("topics")


def test_the_pages_examples_hold(tmp_path):
    secrets = {"SCRAM": "ODDSMITH_KAFKA_PASSWORD", "OAUTHBEARER": "ODDSMITH_KAFKA_OAUTH_CLIENT_SECRET"}
    for text in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / "oddsmith.toml").write_text(text)
        environ = {name: "x" for mechanism, name in secrets.items() if mechanism in text}
        assert load(tmp_path / "oddsmith.toml", environ=environ).kafka.tls
    assert CliRunner().invoke(main, ["topics", "--dry-run"]).output in PAGE
