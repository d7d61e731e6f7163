"""A worker's web pages, as a probe or Prometheus sees them."""

from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families


def get(worker, path):
    """The status and the text. The status is None if nothing answers."""
    connection = HTTPConnection("127.0.0.1", worker.port, timeout=10)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except OSError:
        return None, ""
    finally:
        connection.close()


def scrape(worker):
    """Each sample's value, under its name and the values of its labels."""
    families = text_string_to_metric_families(get(worker, "/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
