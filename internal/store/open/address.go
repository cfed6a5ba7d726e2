package open

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
)

// An address is a spec that has been checked against the table of back ends.
type address struct {
	backend  backend
	argument string
}

// Absolute checks an address and returns it in the form that means the same
// from any working directory. An empty address stays empty, so that a caller
// can still tell that none was given.
func Absolute(spec string) (string, error) {
	addr, err := parse(spec)
	if err != nil {
		return "", err
	}
	if addr.backend.absolute == nil {
		return spec, nil
	}
	argument, err := addr.backend.absolute(addr.argument)
	if err != nil {
		return "", err
	}
	return addr.backend.scheme + ":" + argument, nil
}

// Directory checks an address and returns the path of a directory store, or ""
// for any other kind of store.
func Directory(spec string) (string, error) {
	addr, err := parse(spec)
	if err != nil {
		return "", err
	}
	if addr.backend.scheme != dir.Scheme {
		return "", nil
	}
	return addr.argument, nil
}

// IsShared reports whether an address is sure to be the same store on every
// machine. A directory is not: each machine may have a copy of its own.
func IsShared(spec string) (bool, error) {
	addr, err := parse(spec)
	return addr.backend.shared, err
}

func parse(spec string) (address, error) {
	// No error quotes the settings, in case someone has put a secret there.
	place, _, _ := strings.Cut(spec, "?")
	for _, b := range backends {
		argument, ok := b.match(cmp.Or(spec, DefaultSpec))
		if !ok {
			continue
		}
		if b.expand == nil {
			return address{backend: b, argument: argument}, nil
		}
		expanded, err := b.expand(argument)
		if err != nil {
			return address{}, fmt.Errorf("store %q: %w", place, err)
		}
		return address{backend: b, argument: expanded}, nil
	}
	return address{}, fmt.Errorf("%q is not a store: use %s", place, choices())
}

// match reports whether spec is an address of b, and returns its argument.
func (b backend) match(spec string) (argument string, ok bool) {
	if b.placeholder == "" {
		return "", spec == b.scheme
	}
	argument, ok = strings.CutPrefix(spec, b.scheme+":")
	return argument, ok && argument != ""
}

// choices lists the forms that an address can take, for an error message.
func choices() string {
	var forms []string
	for _, b := range backends {
		forms = append(forms, b.usage())
	}
	return strings.Join(forms, ", or ")
}

// usage describes b's address, as in `"file:PATH" for a directory`.
func (b backend) usage() string {
	form := b.scheme
	if b.placeholder != "" {
		form += ":" + b.placeholder
	}
	if b.purpose == "" {
		return strconv.Quote(form)
	}
	return strconv.Quote(form) + " for " + b.purpose
}
