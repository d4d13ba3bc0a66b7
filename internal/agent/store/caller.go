package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

const (
	// socketTable lists the IPv4 sockets of this network namespace; see proc_net(5).
	socketTable = "/proc/net/tcp"
	// tableReads is more than one, since the kernel may skip a line while other sockets come and go.
	tableReads = 3
)

// onlyUser passes on the requests of one user of this machine. Anyone may ask whether the store is there.
func onlyUser(user int, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != pingPath {
			caller, err := callerOf(r)
			if err == nil && caller != user {
				err = fmt.Errorf("this is user %d", caller)
			}
			if err != nil {
				refuse(w, http.StatusForbidden, "DENIED",
					fmt.Sprintf("the store of kubectl accel answers only a container runtime that runs as user %d: %v", user, err))
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// callerOf returns the user who owns the other end of a request's connection.
func callerOf(r *http.Request) (int, error) {
	from, err := netip.ParseAddrPort(r.RemoteAddr)
	to, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !ok {
		return 0, errors.New("the connection is not TCP")
	}
	for range tableReads {
		if user, found, err := ownerOf(tableAddress(from), tableAddress(to.AddrPort())); found || err != nil {
			return user, err
		}
	}
	return 0, errors.New("no program on this node has the connection open")
}

func ownerOf(local, remote string) (user int, found bool, err error) {
	table, err := os.Open(socketTable)
	if err != nil {
		return 0, false, err
	}
	defer table.Close()
	const localField, remoteField, userField, inodeField = 1, 2, 7, 9
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		// A socket that its program has closed has no inode, and is listed as root's.
		f := strings.Fields(lines.Text())
		if len(f) > inodeField && f[localField] == local && f[remoteField] == remote && f[inodeField] != "0" {
			user, err = strconv.Atoi(f[userField])
			return user, true, err
		}
	}
	return 0, false, lines.Err()
}

// tableAddress spells an IPv4 address as socketTable does.
func tableAddress(address netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(address.Addr().Unmap().AsSlice()), address.Port())
}
