"""nginx, the only thing that listens on the clients' address.

Flower's Control API has no authentication and shares the Fleet API's port, so the SuperLink stays on
loopback, and nginx passes on the Fleet calls that a client needs and nothing else.
"""

import os
import shutil

from fed_ecg.errors import FedEcgError

FLEET_CALLS = (
    *("activate-node", "deactivate-node", "send-node-heartbeat", "get-run", "get-fab"),
    *("pull-messages", "push-messages", "pull-object", "push-object", "confirm-message-received"),
)

# Each call is matched whole and passed on under a fixed path, so no spelling reaches another route.
ROUTE = """\
    location = {path} {{
      limit_except POST {{ deny all; }}
      proxy_pass https://superlink{path};
    }}"""
SETTINGS = """\
daemon off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 2048; }}
http {{
  access_log off;
  server_tokens off;
  # Bodies are streamed, so nothing is written here.
  client_body_temp_path spool; proxy_temp_path spool; fastcgi_temp_path spool;
  uwsgi_temp_path spool; scgi_temp_path spool;
  upstream superlink {{ server 127.0.0.1:{port}; keepalive 32; keepalive_timeout 2s; }}
  server {{
    listen {listen} ssl;
    ssl_certificate server.pem;
    ssl_certificate_key server.key;
    ssl_protocols TLSv1.3;
    client_max_body_size 16m;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_request_buffering off;
    proxy_max_temp_file_size 0;
{routes}
    location / {{ return 403; }}
  }}
}}
"""


def find_nginx() -> str:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    if not (program := shutil.which("nginx", path=path)):
        raise FedEcgError("the server needs nginx; install it, as with `apt install nginx-light`")
    return program


def gateway_settings(listen: str, superlink_port: int) -> str:
    """Return an nginx.conf for the server's folder."""
    routes = "\n".join(ROUTE.format(path=f"/v1/fleet/{call}") for call in FLEET_CALLS)
    return SETTINGS.format(listen=listen, port=superlink_port, routes=routes)
