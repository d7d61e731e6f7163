import shutil
import socket
import ssl
import subprocess

import pytest
from click.testing import CliRunner
from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.kafka.broker import JavaBroker, NoBroker, free_port
from tests.kafka.deployment import Deployment, until
from tests.kafka.traffic import assert_once, transactions
from worker.cli import main
from worker.settings import SettingsError, load

PASSWORD = "only-for-this-test"
MODULES = "org.apache.kafka.common.security"


def certificate(folder, name, authority=None):
    """A certificate for the loopback address, and a file with its key too. It has no key identifier."""
    if not shutil.which("openssl"):
        raise NoBroker("needs openssl")
    key, public, both = (folder / f"{name}.{suffix}" for suffix in ("key", "crt", "pem"))
    request = (
        f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    )
    if authority:
        request += " -addext authorityKeyIdentifier=none -addext basicConstraints=CA:FALSE"
    signer = ["-CA", authority] if authority else []
    subprocess.run(
        ["openssl", *request.split(), *signer, "-keyout", key, "-out", public],
        check=True,
        capture_output=True,
    )
    both.write_text(key.read_text() + public.read_text())
    return public, both


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return tmp_path_factory.mktemp("keys")


@pytest.fixture(scope="module")
def broker(start_broker, keys):
    def secured():
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        plain = f'{MODULES}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificate(keys, "broker", certificate(keys, "authority")[1])[1],
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificate(keys, "client")[0],
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }
        return JavaBroker(settings, ["SSL", "SASL_SSL"])

    broker = start_broker(secured)
    admin = Deployment(broker.address, keys).admin
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        user = UserScramCredentialUpsertion("ann", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
        admin.alter_user_scram_credentials([user])["ann"].result()
    until(
        lambda: (
            len(admin.describe_user_scram_credentials(["ann"])["ann"].result().scram_credential_infos) == 2
        )
    )
    yield broker
    broker.kill()


@pytest.fixture
def login(broker, keys):
    return {
        "kafka.broker": broker.addresses["SASL_SSL"],
        "kafka.protocol": "SASL_SSL",
        "kafka.ca_file": keys / "authority.crt",
        "kafka.username": "ann",
        "kafka.password": PASSWORD,
    }


def test_a_worker_runs_over_tls_with_scram_and_logs_no_password(bare, login):
    bare.settings |= login | {"kafka.mechanism": "SCRAM-SHA-512"}
    bare.command("topics")
    sent = transactions(0, 50)
    bare.produce("transactions", sent)
    worker = bare.start()
    assert_once(bare, sent)
    worker.stop()
    assert PASSWORD not in worker.log.read_text()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_a_login_needs_the_right_password(bare, login, mechanism):
    bare.settings |= login | {"kafka.mechanism": mechanism}
    refusal = bare.command("topics", settings={"kafka.password": "mistyped"}, code=1)
    assert "Authentication failed" in refusal
    assert "mistyped" not in refusal
    assert "created" in bare.command("topics")


def test_a_client_certificate_is_presented(bare, broker, keys):
    bare.settings |= {"kafka.broker": broker.addresses["SSL"], "kafka.protocol": "SSL"}
    bare.settings |= {"kafka.ca_file": keys / "authority.crt"}
    assert "cannot connect" in bare.command("topics", code=1)
    own = {"kafka.certificate_file": keys / "client.crt", "kafka.key_file": keys / "client.key"}
    assert "created" in bare.command("topics", settings=own)


def test_tls_never_falls_back_to_plaintext_or_an_unknown_certificate(bare, broker, login, keys):
    assert "cannot connect" in bare.command(
        "topics", settings=login | {"kafka.broker": broker.address}, code=1
    )
    stranger = login | {"kafka.ca_file": keys / "client.crt"}
    assert "certificate verify failed" in bare.command("topics", settings=stranger, code=1)
    assert not bare.exists("log")


def test_a_private_authority_needs_no_key_identifier_but_the_name_must_match(
    bare, broker, login, monkeypatch
):
    lenient = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    host, port = login["kafka.broker"].split(":")
    strict = as_in_python_3_13(cafile=login["kafka.ca_file"])
    with socket.create_connection((host, port)) as link, pytest.raises(ssl.SSLError, match="Authority Key"):
        strict.wrap_socket(link, server_hostname=host)
    misnamed = login | {"kafka.broker": f"localhost:{port}"}
    assert "Hostname mismatch" in bare.command("topics", settings=misnamed, code=1)
    assert "created" in bare.command("topics", settings=login)


def deny_writes(site, kind, name):
    rules = [
        AclBinding(kind, name, "literal", "User:*", "*", operation, permission)
        for operation, permission in [("all", "allow"), ("write", "deny")]
    ]
    for created in site.admin.create_acls(rules).values():
        created.result()


def test_a_worker_that_may_not_write_a_topic_stops_at_once_and_names_it(site):
    deny_writes(site, "topic", site.topics.name("decisions"))
    site.produce("transactions", transactions(0, 50))
    worker = site.start()
    assert f"WRITE on topic {site.topics.name('decisions')};" in worker.failure()
    assert not worker.events("partition interrupted")


def test_a_denied_transactional_id_is_named(bare):
    deny_writes(bare, "transactional_id", f"{bare.topics.group}-command")
    assert f"WRITE on transactional id {bare.topics.group}-command;" in bare.command("topics", code=1)


@pytest.mark.parametrize(
    "assignments",
    [
        ["kafka.ca_file=ca.pem"],
        ["kafka.username=ann", "kafka.password=x"],
        ["kafka.protocol=SSL", "kafka.username=ann", "kafka.password=x"],
        ["kafka.protocol=SASL_PLAINTEXT", "kafka.username=ann", "kafka.password=x", "kafka.ca_file=ca.pem"],
        ["kafka.protocol=SASL_SSL"],
    ],
)
def test_settings_that_the_protocol_would_ignore_are_refused(assignments):
    with pytest.raises(SettingsError, match="SSL"):
        load(assignments=assignments, environ={})


def test_a_wrong_broker_address_is_named():
    address = f"127.0.0.1:{free_port()}"
    result = CliRunner().invoke(main, ["topics", "--broker", address])
    assert result.exit_code == 1
    assert f"cannot connect to Kafka at {address}" in result.output
