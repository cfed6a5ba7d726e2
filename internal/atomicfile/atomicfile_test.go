package atomicfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
)

func TestReadersSeeWholeFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "file")
	if err := atomicfile.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	const size, writes = 1 << 18, 20
	done := make(chan error, 1)
	go func() {
		var err error
		for i := byte(1); i <= writes && err == nil; i++ {
			err = atomicfile.Write(path, bytes.Repeat([]byte{i}, size), 0o666)
		}
		done <- err
	}()
	for len(done) == 0 {
		if data, err := os.ReadFile(path); err == nil && (len(data) != size || data[0] != data[size-1]) {
			t.Errorf("read a torn file of %d bytes", len(data))
			break
		}
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o666 {
		t.Fatalf("want mode 0666 whatever the umask, got %v, %v", info, err)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "occupied")
	if err := os.Mkdir(target, 0o700); err != nil {
		t.Fatal(err)
	}
	if atomicfile.Write(target, []byte("x"), 0o600) == nil {
		t.Fatal("a directory was replaced")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Fatalf("left %v", entries)
	}
}
