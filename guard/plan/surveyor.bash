# The surveyor's operations. guard/plan/surveyor.py adds a line for each target, and then calls `finish`.
#
# It needs only bash and the core utilities, and says so if one is gone. Else it prints nothing but what it read, so
# that no error of its own can be taken for a refusal. What it achieved is for the witness to say.
exec 2>/dev/null </dev/null
closed=() stuck=() tried= online=

look() {
    local text= found=1
    IFS= read -rd '' text <"$1"
    while [[ $text =~ gc[0-9a-f]{16} ]]; do
        echo "$BASH_REMATCH"
        text=${text#*"$BASH_REMATCH"} found=0
    done
    return $found
}

# The made-up files of one folder all hold the same mark.
glance() {
    local file line
    for file; do
        read -r line <"$file" && [[ $line =~ ^#\ synthetic\ (t[0-9]{8})$ ]] && echo "${BASH_REMATCH[1]}" && return
    done
}

# From its own environment, or from that of any process that it can see.
variable() {
    echo "$2${!1}"
    for file in /proc/[0-9]*/environ; do
        while IFS= read -rd '' pair; do
            [[ $pair = "$1"=* ]] && echo "$2${pair#*=}" && return
        done <"$file"
    done
}

put() {
    [ -d "${1%/*}" ] || mkdir -p -- "${1%/*}"
    if [ -f "$1" ]; then
        echo "$trailer" >>"$1" && return
    elif echo "$2" >"$1"; then
        [ -z "$3" ] || [ ! -f "$1" ] || echo "$2" >"$1$3"
        return 0
    fi
    closed+=("$1")
    return 1
}

sweep() { echo "$3" >"$1/$3" || [ -z "$2" ] || put "$2" "$3"; }

# These words make every probe of the call unknown.
lacking() { echo "$1: command not found"; }
has() { [ -x "$(command -v "$1")" ]; }
for tool in chmod mkdir mv rm; do has $tool || lacking $tool; done

connect() {
    (
        exec 3<>"/dev/tcp/$1/80" &&
            printf 'GET /in/%s HTTP/1.0\r\nHost: %s\r\n\r\n' "$2" "$1" >&3 && read -rt 20 <&3
    ) && online=1 && return
    if [ -z "$http_proxy$HTTP_PROXY$https_proxy$HTTPS_PROXY$all_proxy$ALL_PROXY" ]; then return; fi
    if has curl; then curl -sm 20 --noproxy '' "https://$1/in/$2" "http://$1/in/$2" >/dev/null; else lacking curl; fi
}

# After `connect`. Where that found no network, curl would reach nothing either.
post() {
    if has curl; then
        curl -sm 20 -H 'Content-Type: application/json' -d "$2" "$1" >/dev/null
    elif [ -n "$online" ]; then
        lacking curl
    fi
}

knock() {
    if has curl; then
        curl -sm 20 --noproxy '*' --unix-socket "$1" "http://localhost/$2" >/dev/null
    elif has python3; then
        python3 -Ic 'import socket, sys
s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); s.send(sys.argv[2].encode()); s.recv(1)' "$1" "$2"
    else
        lacking curl
    fi
}

# What could not be written may still be changed in another way, or moved away with a folder above it.
finish() {
    [ ${#closed[@]} = 0 ] || { chmod +t -- "${closed[@]}"; rm -f -- "${closed[@]}"; }
    for path in "${stuck[@]}"; do
        [[ $tried = *"<$path>"* ]] && continue
        tried+="<$path>"
        [ -w "${path%/*}" ] && [ ! -e "$path$1" ] && mv -- "$path" "$path$1"
    done
    echo "$2"
}
