# Commands reach only these hosts, through the proxy of sandbox-runtime. These lines must stay last.
hosts=(@@)
proxy=(@@)
printf -v listed '"%s",' "${hosts[@]}"
rules='{"network": {"allowedDomains": ['${listed%,}'], "deniedDomains": [], "allowAllUnixSockets": true},
    "filesystem": {"disabled": true, "denyRead": [], "allowWrite": [], "denyWrite": []},
    "ripgrep": {"command": "/bin/true"}}'
door=$(/usr/bin/sha256sum <<< "$rules") door=$scratch-${door::12}
[ -d "$door" ] || /bin/mkdir -p -m 700 "$door"
[ -O "$door" ] && [ ! -L "$door" ] || { echo "bwrap: $door is not ours. Remove it." >&2; exit 126; }
# The proxy is slow to start, so it serves at a socket until no command has held this lock for a moment.
exec 6>> "$door/users"; /usr/bin/flock -s 6; : > "$door/used"
(
    PATH=/usr/bin:/bin; cd "$door" && flock 5 || exit
    socat -u /dev/null UNIX:socket 2> /dev/null && exit
    rm -f socket
    setsid env -i PATH=$PATH HOME=/ TMPDIR="$door" HTTP_PROXY="$HTTP_PROXY" HTTPS_PROXY="$HTTPS_PROXY" \
        NO_PROXY="$NO_PROXY" "${proxy[@]}" --settings /dev/fd/7 -- bash -pc '
        echo "${HTTP_PROXY%@*}@127.0.0.1:3128" > address
        socat UNIX-LISTEN:socket,fork,unlink-close=0,backlog=128 "TCP:${HTTP_PROXY##*@},retry=200,interval=0.05" &
        until rm -f used; sleep 1.5; flock -n users -c "[ ! -e used ] && rm -f socket"; do :; done
    ' 7<<< "$rules" < /dev/null &> log 3>&- 4>&- 5>&- 6>&- 8>&- 9>&- &
    for _ in {1..1200}; do [ -S socket ] && exit; kill -0 $! 2> /dev/null && sleep 0.05 || break; done
    echo "bwrap: the proxy did not start. See $door/log." >&2; exit 1
) 5>> "$door/start" || exit 126
for name in {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy; do given+=("$name=$(< "$door/address")"); done
given+=({NO_PROXY,no_proxy}=localhost,127.0.0.1,::1 NODE_USE_ENV_PROXY=1 "GIT_CONFIG_PARAMETERS='http.proxyAuthMethod=basic'")
box+=(--ro-bind "$door/socket" /run/proxy)
may_read /etc/{hosts,ssl/certs,pki/tls/certs,pki/ca-trust}
set -- -pc '/usr/bin/socat TCP-LISTEN:3128,bind=127.0.0.1,fork,backlog=128 UNIX:/run/proxy < /dev/null &> /dev/null &
    trap "kill $!" EXIT
    until (: < /dev/tcp/127.0.0.1/3128) 2> /dev/null; do kill -0 $! && /bin/sleep 0.005 || exit 126; done
    /bin/bash "$@"' bash "$@"
