package rig

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// AwaitHealth waits until the health check at address gives an answer, such as "200 ok".
func AwaitHealth(t testing.TB, address, want string) {
	t.Helper()
	Eventually(t, "the health check to say "+want, func() error {
		response, err := http.Get("http://" + address + "/healthz")
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); !strings.HasPrefix(got, want) {
			return fmt.Errorf("it says %q", got)
		}
		return err
	})
}
