package token

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// An Account is a row of the passwd file.
type Account struct{ Password, Role string }

// Passwd is the content of cred/passwd, by user name.
type Passwd map[string]Account

// ReadPasswd reads the file. One that is missing is empty.
func ReadPasswd(path string) (Passwd, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(data))
	reader.FieldsPerRecord = 4
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	p := Passwd{}
	for _, row := range rows {
		p[row[1]] = Account{row[0], row[3]}
	}
	return p, nil
}

// Set gives a user a password. It strips a K10 prefix only if that names the
// same user; otherwise the whole token becomes the password.
func (p Passwd) Set(user, role, password string) {
	if _, bare, ok := strings.Cut(password, "::"+user+":"); ok && strings.HasPrefix(password, prefix) {
		password = bare
	}
	p[user] = Account{password, role}
}

// Write writes the file, with its rows in random order, if a value differs.
func (p Passwd) Write(path string) error {
	if old, err := ReadPasswd(path); err != nil || maps.Equal(old, p) {
		return err
	}
	var rows [][]string
	for user, account := range p {
		rows = append(rows, []string{account.Password, user, user, account.Role})
	}
	var data bytes.Buffer
	if err := csv.NewWriter(&data).WriteAll(rows); err != nil {
		return err
	}
	return kube.WriteFile(path, data.Bytes(), 0o600)
}
