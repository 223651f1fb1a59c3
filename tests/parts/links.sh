# shellcheck shell=bash disable=SC2154 # Sourced by tests/run, which sets the variables.
# The launches of a call and the bytes on each GPU's link, on a simulated switch. See tests/mpi/links.c.

# shellcheck source=/dev/null
source "$tests/parts/common.sh"

# on_switch GPUS TEST...: more than 8 GPUs are a rack, with 4 on each host. The heap is small, so
# that a large call takes several steps. No sender leaves early, which would spare it its kernel.
on_switch() {
    local rack=()
    (($1 <= 8)) || rack=(--nodes $(($1 / 4)) --fabric)
    SHUNT_HEAP_SIZE=2M SHUNT_EAGER_SIZE=0 SHUNT_VOTE_MIN_SIZE=0 \
        simulate -n "$1" --nvls "${rack[@]}" -- "$build/tests/mpi/suite" "${@:2}"
}

# Three SMs hold a warp for each of the 72 moves of an all-to-all.
for routes in peer nvls,peer; do
    for gpus in 2 4 8; do
        check "links, ${routes%,*}, $gpus GPUs" with SHUNT_ROUTES=$routes on_switch "$gpus" links
    done
    slow check "links, ${routes%,*}, 72 GPUs" with SHUNT_ROUTES=$routes SIM_SMS=3 on_switch 72 links
done

for gpus in 2 3 4 5 8; do
    check "links, the default route, $gpus GPUs" on_switch "$gpus" large_sums_take_the_lighter_route
done

check "links, a vote across hosts" with SHUNT_ROUTES=peer SHUNT_VOTE_MIN_SIZE=0 \
    spied simulate -n 5 --nodes 3 --fabric -- "$build/tests/mpi/suite" a_vote_is_one_sum
