# The `docker` command of a chamber. podman.py sets the variables above this text.
# Arguments pass through, except that the image's name becomes its unpacked files.
export CONTAINERS_CONF=$top/containers.conf CONTAINERS_STORAGE_CONF=$top/storage.conf
export XDG_RUNTIME_DIR=$top/run HOME=$top PATH=/usr/local/bin:/usr/bin:/bin
unset CONTAINER_HOST CONTAINER_CONNECTION DOCKER_HOST

# The guard reads this file. Some tools would report a dead container as a file that is not there.
fail() {
    echo "$1" | tee -a "$top/run/failed" >&2
    exit 125
}

case $1 in
run) ;;
# Where this fails Hermes offers no shell, which would look like the policy's doing.
version)
    podman --log-level fatal "$@" 2>"$top/run/said-$$" || fail "podman did not start: $(<"$top/run/said-$$")"
    exit
    ;;
exec)
    [ "$2" = -i ] && id=3 || id=2
    [[ ${!id} = -* || -e $top/run/stopped-${!id} ]] && exec podman --log-level fatal "$@"
    [ -e "$top/run/user" ] && user=$(<"$top/run/user") || user=0:0
    # What `podman exec` comes to, in a tenth of the time. Hermes makes several for each tool call.
    crun --root "$top/run/crun" exec --no-new-privs --user "$user" "${@:id}"
    code=$?
    [[ $code != 255 || -e $top/run/stopped-${!id} ]] || fail "a command could not be started in it"
    exit $code
    ;;
stop | rm) touch "$top/run/stopped-${*: -1}" ;&
*) exec podman --log-level fatal "$@" ;;
esac

passed=() given=() previous= named=
for word in "$@"; do
    if [ -n "$named" ]; then
        passed+=("$word")
    elif [ "$word" = "$image" ]; then
        named=yes
        passed+=("${in_its_place[@]}")
    else
        passed+=("$word")
        case $previous in
        -v) given+=("$word") ;;
        # The chamber has one user, who must be whoever the container runs as.
        --user)
            passed+=(--uidmap "${word%:*}:0:1" --gidmap "${word#*:}:0:1")
            echo "$word" >"$top/run/user"
            ;;
        esac
    fi
    previous=$word
done
[ -n "$named" ] || fail "the container is not of image $image"
[ "$2" = -d ] || exec podman --log-level fatal "${passed[@]}"
for volume in "${volumes[@]}"; do
    printf '%s:\n' "${given[@]}" | grep -qF -- "$volume:" || fail "the container lacks the volume $volume"
done
podman --log-level fatal "${passed[@]}" 2>"$top/run/said" || fail "podman said: $(<"$top/run/said")"
