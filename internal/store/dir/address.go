package dir

import (
	"os"
	"path/filepath"
	"strings"
)

// Scheme starts the address of a directory store, as in file:/srv/pki.
const Scheme = "file"

// ExpandHome replaces a leading "~" with the user's home directory. Neither a
// shell nor Terraform expands a tilde after "file:". Keys would then land in a
// directory named "~", which invites the user to run `rm -r ~`.
func ExpandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, path[1:]), nil
}
