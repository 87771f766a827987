"""Verifies certificates as kubectl and docker do, on every Python: the chain, its dates and the host's name.

Python 3.13 also demands extensions that many private authorities lack, such as those of older EKS and GKE clusters.
Before 3.13, Python trusts no intermediate authority without its root.
"""

import ssl
from typing import Any

import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPSConnection
from urllib3.util import create_urllib3_context, resolve_cert_reqs


def context(verify: ssl.VerifyMode, has_authorities: bool) -> ssl.SSLContext:
    """It trusts the machine's authorities, unless the caller has its own to load."""
    made = create_urllib3_context(cert_reqs=verify)
    made.verify_flags = made.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not has_authorities:
        made.load_default_certs()
    return made


class _Connection(HTTPSConnection):
    def connect(self) -> None:
        # One for each connection: urllib3 loads files into it, which is not safe while another thread uses it.
        has_authorities = bool(self.ca_certs or self.ca_cert_dir or self.ca_cert_data)
        self.ssl_context = context(resolve_cert_reqs(self.cert_reqs), has_authorities)
        super().connect()


class _Pool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Connection


def use_in(manager: urllib3.PoolManager) -> None:
    if manager.pool_classes_by_scheme["https"] is urllib3.HTTPSConnectionPool:  # a SOCKS proxy has a class of its own
        manager.pool_classes_by_scheme = {**manager.pool_classes_by_scheme, "https": _Pool}


class Adapter(HTTPAdapter):
    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options)
        use_in(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        use_in(manager := super().proxy_manager_for(proxy, **options))
        return manager
