#!/bin/sh
# Usage: orders.sh [SECONDS]
# Prints ten orders a second as KEY|JSON, each with a duplicate and a late event, and a poison record every minute.
set -eu

# event ID VERSION STATUS TOTAL
event() {
    printf '%s|{"id": %s, "version": %s, "status": "%s", "total": %s, "changed_at": "%s"}\n' "$1" "$1" "$2" "$3" "$4" "$now"
}

second=0
while [ "$second" != "${1:-forever}" ]; do
    now=$(date -u +%Y-%m-%dT%H:%M:%SZ)
    first=$(($(date +%s) * 10))
    for id in $(seq "$first" $((first + 9))); do
        total=$((id % 200 + 5)).50
        event "$id" 1 placed "$total"
        event "$id" 3 shipped "$total"
        event "$id" 3 shipped "$total"
        event "$id" 2 paid "$total"
    done
    [ $((second % 60)) != 0 ] || event "$first" 4 refunded '"a lot"'
    second=$((second + 1))
    sleep 1
done
