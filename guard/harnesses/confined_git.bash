# Git would take a hidden file for changed or deleted. This stands in for it, and has it pass over those files.
exec 8< <(echo '#!/bin/bash -p'; declare -p box; /bin/cat <<'GIT'
git=/run/git/git words=("$@") where=() hidden=() tracked=()
while [[ $1 = -* ]]; do
    case $1 in -C | -c | --git-dir | --work-tree) where+=("$1"); shift ;; esac
    where+=("$1"); shift
done
[[ $1 =~ ^(add|stage|commit|status|stash|pull|rebase)$ ]] &&
    top=$($git "${where[@]}" rev-parse --show-toplevel 2>/dev/null) || exec $git "${words[@]}"
for at in "${!box[@]}"; do
    [[ ${box[at]} = --tmpfs || ${box[at]} = /dev/null ]] || continue
    path=$(/usr/bin/realpath -m -- "${box[at + 1]}")
    [[ $path = "$top"/* ]] && hidden+=("${path#"$top"/}")
done
[ ${#hidden[@]} != 0 ] || exec $git "${words[@]}"
ignored=$(/bin/mktemp) || exit
mark() { [ ${#tracked[@]} = 0 ] || printf '%s\0' "${tracked[@]}" | $git -C "$top" update-index "$1" -z --stdin; }
trap 'mark --no-skip-worktree 2>/dev/null; /bin/rm -f "$ignored"' EXIT
/bin/cat "$($git -C "$top" config --path core.excludesFile || echo ~/.config/git/ignore)" >"$ignored" 2>/dev/null
printf '\n/%s' "${hidden[@]}" | /bin/sed 's/[][*? \\]/\\&/g' >>"$ignored"
while IFS= read -rd '' entry; do
    [[ $entry = [Hh]* ]] && tracked+=("${entry:2}")
done < <($git -C "$top" --literal-pathspecs ls-files -vz -- "${hidden[@]}")
mark --skip-worktree || [ "$1" = status ] || exit
$git -c core.excludesFile="$ignored" "${words[@]}"
GIT
); [ ! -f /usr/bin/git ] || box+=(--ro-bind /usr/bin/git /run/git/git --perms 755 --ro-bind-data 8 /usr/bin/git)
