"""The TLS context for a section of settings that names certificates."""

import ssl

from worker.errors import OddsmithError
from worker.settings.worker import KafkaSettings, RegistrySettings


def tls_context(section: str, files: KafkaSettings | RegistrySettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.ca_file)
        if files.ca_file:
            # Python 3.13 demands extensions that many private CAs omit. Chain and name are still checked.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if files.certificate_file:
            context.load_cert_chain(files.certificate_file, files.key_file)
    except OSError as error:
        raise OddsmithError(f"cannot load {section}.ca_file, certificate_file or key_file: {error}") from None
    return context
