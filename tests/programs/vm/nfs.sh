# shellcheck shell=bash
# Makes the head of tests/jobs/cluster an NFS server, and its hosts the clients. Each mounts /export
# at /nfs, with the default options and so with all caches. It needs CLUSTER_APART=/nfs.

# Runs a program that was unpacked with the kernel.
unpacked() {
    local libraries=/kernel/lib/x86_64-linux-gnu:/kernel/usr/lib/x86_64-linux-gnu
    "${libraries%:*}/ld-linux-x86-64.so.2" --library-path "$libraries" "/kernel/$1" "${@:2}"
}

# usage: set_up_nfs VERSION
set_up_nfs() {
    version=$1
    mkdir -p /export /var/lib/nfs /run/rpcbind
    touch /var/lib/nfs/{etab,rmtab}
    echo _rpc:x:100:65534::/:/bin/false >>/etc/passwd
    mount -t tmpfs export /export
    mount -t nfsd nfsd /proc/fs/nfsd
    unpacked sbin/rpcbind
    unpacked usr/sbin/exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check 10.78.0.0/16:/export
    unpacked usr/sbin/rpc.mountd
    unpacked usr/sbin/rpc.nfsd --grace-time 10

    # The server has a network of its own, so that it can fail alone.
    ip link add storage up type bridge
    ip address add 10.78.0.254/24 dev storage
    for i in 1 2 3; do
        ip link add "s$i" master storage up type veth peer name storage netns "n$i"
        ip -n "n$i" address add "10.78.0.$i/24" dev storage
        ip -n "n$i" link set storage up
        mount_on "n$i" "10.78.0.$i"
    done

    # A host sees only its own mount, so it must leave its namespace to reach another.
    mv /run/rsh /run/rsh-from-head
    printf '#!/bin/sh\nexec nsenter --mount=/proc/%d/ns/mnt /run/rsh-from-head "$@"\n' $$ >/run/rsh
    chmod +x /run/rsh

    # This waits until the server's grace period is over.
    /run/rsh n1 'touch /nfs/first && rm /nfs/first'
}

# usage: mount_on HOST ADDRESS
mount_on() {
    local source=10.78.0.254:/ options=clientaddr=$2
    [[ $version != 3 ]] || source=10.78.0.254:/export options=nolock,mountproto=tcp
    nsenter --net="/run/netns/$1" unshare --uts sh -c \
        "hostname $1 && mount -n -i -t nfs -o vers=$version,addr=10.78.0.254,$options $source /nfs/$1"
}

kill_server() { ip address del 10.78.0.254/24 dev storage; }
