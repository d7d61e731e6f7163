"""The TLS context of every connection."""

import ssl

from worker.errors import OddsmithError


def tls_context(
    section: str, ca_file: str | None, certificate_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    """`section` is that of the settings which name the files."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if ca_file:
            # Python 3.13 demands extensions that many private CAs omit. Chain and name are still checked.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate_file:
            context.load_cert_chain(certificate_file, key_file)
    except OSError as error:
        files = "ca_file, certificate_file or key_file" if certificate_file else "ca_file"
        raise OddsmithError(f"cannot load {section}.{files}: {error}") from None
    return context
