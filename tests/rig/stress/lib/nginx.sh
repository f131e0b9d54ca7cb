# shellcheck shell=bash
# A `serve` in front of nginx, which speaks HTTP/2. `direct` is curl without armtap.
cat >nginx.conf <<CONF
daemon off; master_process off; user root; pid nginx.pid; error_log stderr; events {}
http { access_log $T/acc; client_body_temp_path $T/cb; keepalive_requests 100; default_type application/json;
  server { listen 127.0.0.1:8445 ssl http2; ssl_certificate $T/u.pem; ssl_certificate_key $T/u.key;
    location = /list { root $T; } location / { return 200 "{}"; } } }
CONF
nginx -p $T -c $T/nginx.conf & PIDS+=($!); disown; port 8445
direct() { curl -s --cacert uca.pem --connect-to ::127.0.0.1:8445 "$@"; }
serve --upstream-ca uca.pem --connect-to management.azure.com:443:127.0.0.1:8445; disown
