package host

import (
	"fmt"
	"strconv"
	"strings"
)

// UserID returns the number of a user of the host, given by name or number.
func (h Host) UserID(user string) (int, error) { return h.account("user", "/etc/passwd", user) }

// GroupID returns the number of a group of the host, given by name or number.
func (h Host) GroupID(group string) (int, error) { return h.account("group", "/etc/group", group) }

// account reads the host's own file, which package os/user cannot do below a root.
func (h Host) account(what, file, name string) (int, error) {
	table, err := h.ReadIfPresent(file)
	if err != nil {
		return 0, err
	}
	number := name
	for line := range strings.Lines(table) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > 2 && fields[0] == name {
			number = fields[2]
			break
		}
	}
	id, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s has no %s %.40q; create it first, or give its number", h.Path(file), what, name)
	}
	return int(id), nil
}

// OwnerOf returns who owns a file, or nil if there is none.
func (h Host) OwnerOf(name string) *Owner {
	info, err := h.Stat(name)
	if err != nil {
		return nil
	}
	return new(ownerOf(info))
}
