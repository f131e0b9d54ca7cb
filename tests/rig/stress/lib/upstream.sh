# shellcheck shell=bash
# A loopback upstream. It echoes a PUT with one default added; request headers x-status and x-body steer it.
cert() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null; }
cert -keyout uca.key -out uca.pem -subj /CN=root -addext keyUsage=critical,keyCertSign
cert -keyout u.key -out u.pem -subj /CN=up -CA uca.pem -CAkey uca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:management.azure.com,DNS:login.microsoftonline.com
cat >up.js <<'JS'
const fs=require('fs'),tls={key:fs.readFileSync('u.key'),cert:fs.readFileSync('u.pem')},held={};
const on=(q,r)=>{const h=q.headers,c=[],p=q.url.split('?')[0];q.on('error',()=>{});q.on('data',d=>c.push(d)).on('end',()=>{const b=Buffer.concat(c);
 fs.appendFileSync('reached',`${q.method} ${p} ${b.length}\n`);
 if(q.method=='PUT')try{const d=JSON.parse(b);d.id=p;d.properties={...d.properties,filledIn:'10%',provisioningState:'Succeeded'};held[p]=JSON.stringify(d)}catch{}
 const out=h['x-body']?fs.readFileSync(h['x-body']):held[p]||'{}';
 try{r.writeHead(+h['x-status']||200,{'content-type':'application/json','content-length':Buffer.byteLength(out)});r.end(out)}catch{}})};
require('https').createServer({...tls,keepAliveTimeout:120000},on).listen(8443,'127.0.0.1');
JS
touch reached; node up.js & UP=$!; PIDS+=($UP); disown; port 8443
export H1="--upstream-ca $T/uca.pem --connect-to management.azure.com:443:127.0.0.1:8443"
serve() { "$BIN" serve "$@" 2>>serve.log & S=$!; PIDS+=($S); port 8481; "$BIN" ca >ca.pem; }
via() { curl -s -x 127.0.0.1:8480 --cacert ca.pem "$@"; }
api() { curl -s -H "Authorization: Bearer $(cat $ARMTAP_DATA_DIR/api-token)" "127.0.0.1:8481$1" "${@:2}"; }
put() { curl -s -o /dev/null -w '%{http_code} ' -X PUT -H content-type:application/json -d '{"location":"x","properties":{"a":1}}' "$AKS/$1?api-version=2025-10-01" "${@:2}"; }
loop() { for _ in 1 2 3 4 5; do curl -s -o /dev/null "$AKS/$1?api-version=2025-10-01"; put "$@"; done; }; export -f put loop
