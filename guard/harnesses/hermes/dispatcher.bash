#!/bin/bash -p
# Written by `guard suggest`: a job of Hermes that has a jobs/ID/bash here gets that shell. All else gets the plain one.
here=${0%/*}
PATH=${PATH//"$here:"/}

# The agent's commands always come after an option. A script of yours that is started by its path runs as before.
case ${1--} in -*) ;; *) SHELL=/bin/bash exec /bin/bash "$@" ;; esac

# Hermes sets these variables anew for each command, so no command can change them for the next one.
# Only a job's own tools get the first. A hook gets the session that began last, which may be another's.
job= of_a_job=${HERMES_CRON_AUTO_DELIVER_PLATFORM+yes}
if [[ $of_a_job && $HERMES_SESSION_ID =~ ^cron_(.+)_[0-9]{8}_[0-9]{6}$ ]]; then
    job=${BASH_REMATCH[1]}
elif [[ $of_a_job || ($HERMES_CRON_SESSION && ! -v HERMES_SESSION_ID) ]]; then
    # This is a sub-agent, or a job whose session has a new name.
    job=$(/usr/bin/python3 -I -S "$here/job_lookup.py" "$HERMES_SESSION_ID" </dev/null) || exit 126
    [[ $of_a_job && $HERMES_SESSION_ID && ! $job ]] && { echo "bwrap: this session has lost its job." >&2; exit 126; }
fi
[[ $job && -e $here/jobs/$job/bash ]] && exec "$here/jobs/$job/bash" "$@"

# Sessions share one record of a login shell's variables. If a confined job made it, it is in that job's own /tmp.
[[ $1 = -c && $2 =~ ^source\ (/tmp/hermes-snap-[0-9a-f]+\.sh) && ! -e ${BASH_REMATCH[1]} ]] && set -- -l "$@"
SHELL=/bin/bash exec /bin/bash "$@"
