#!/bin/sh
# Found the compose file's consortium, and admit its members: found.sh FOLDER RPC_URL
set -eu
members=$1 rpc=$2
[ -e "$members/trustee/founded" ] && exit

as() {
    member=$1
    shift
    COPRIME_HOME="$members/$member/home" COPRIME_KEY_FILE="$members/$member/key.json" coprime "$@"
}

# A QBFT block is final, so there is no need to wait for confirmations.
consortium="$members/trustee/home/consortium.json"
[ -e "$consortium" ] || as trustee node init --found --name trustee --role trustee \
    --rpc "$rpc" --confirmations 0 --hub trustee:9092 --address trustee:4001

admit() {
    name=$1 role=$2
    shift 2
    [ -e "$members/$name/admitted" ] && return
    [ -e "$members/$name/home" ] ||
        as "$name" node init "$consortium" --name "$name" --role "$role" --address "$name:4001"
    as "$name" member card >"$members/$name/card.json"
    for voter; do as "$voter" member propose "$members/$name/card.json"; done
    touch "$members/$name/admitted"
}

admit north hospital trustee
admit south hospital trustee north
admit researcher researcher trustee north
touch "$members/trustee/founded"
