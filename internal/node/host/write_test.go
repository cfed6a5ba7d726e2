//go:build unix

package host

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func file(name, content string) File {
	return File{Path: name, Content: pki.NewSecret(content), Mode: 0o640}
}

// contents lists everything below h, directories too.
func contents(t *testing.T, h Host) map[string]string {
	t.Helper()
	all := map[string]string{}
	if err := fs.WalkDir(h.FS, ".", func(name string, _ fs.DirEntry, err error) error {
		all[name], _ = h.Read(name)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return all
}

func TestWriteIsAllOrNothing(t *testing.T) {
	for want, last := range map[string]File{
		"in the way": file("/old/below", "fails while it is staged"),
		"rename":     file("/new", "fails when it is put in place, as it has become a directory"),
	} {
		h := New(t.TempDir())
		if err := h.Write([]File{file("/old", "before")}); err != nil {
			t.Fatal(err)
		}
		before := contents(t, h)
		files := []File{file("/old", "after"), file("/other/deep/file", "x"), last, file("/new/file", "x")}
		if pkitest.WantError(t, h.Write(files), want, "nothing was changed"); !maps.Equal(contents(t, h), before) {
			t.Errorf("%s: left %v", want, contents(t, h))
		}
	}
}

func TestAFullDiskIsNamedAndLosesNothing(t *testing.T) {
	h := New(t.TempDir())
	if err := h.Write([]File{file("/small", "before")}); err != nil {
		t.Fatal(err)
	}
	before := contents(t, h)
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		t.Fatal(err)
	}
	files := []File{file("/small", "after"), file("/dir/large", string(make([]byte, 2<<20)))}
	_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max})
	err := h.Write(files)
	_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
	if pkitest.WantError(t, err, "large", "free some space"); !maps.Equal(contents(t, h), before) {
		t.Errorf("left %v", contents(t, h))
	}
}

func TestModesAndTimesAreExact(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	h, want := New(t.TempDir()), file("/a/b/file", "x")
	want.ModTime = time.Unix(1e9, 0)
	if err := h.Write([]File{want}); err != nil {
		t.Fatal(err)
	}
	for name, mode := range map[string]fs.FileMode{"/a": 0o755, "/a/b": 0o700, "/a/b/file": 0o640} {
		if got := pkitest.Must(h.Stat(name)).Mode().Perm(); got != mode {
			t.Errorf("%s has mode %o, want %o", name, got, mode)
		}
	}
	if got := pkitest.Must(h.Stat(want.Path)).ModTime(); !got.Equal(want.ModTime) {
		t.Errorf("modified at %v", got)
	}
	looser := want
	looser.Mode = 0o644
	if changed := pkitest.Must(h.Changed([]File{want, looser, file(want.Path, "y"), file("/absent", "")})); len(changed) != 3 {
		t.Errorf("%d files count as changed, want all but the first", len(changed))
	}
}

func TestWhatAKilledRunLeftIsSwept(t *testing.T) {
	h := New(t.TempDir())
	stale, fresh := scratchStamp(time.Now().Add(-time.Hour))+"x", scratchStamp(time.Now())+"x"
	for _, name := range []string{stale, fresh} {
		if err := os.WriteFile(h.Path(name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := h.Write([]File{file("/file", "x")}); err != nil || h.Exists(stale) || !h.Exists(fresh) {
		t.Errorf("left %v, %v", contents(t, h), err)
	}
}

func TestPathsStayBelowTheRoot(t *testing.T) {
	if got := New("/scratch").Path("/../../etc/passwd"); got != filepath.FromSlash("/scratch/etc/passwd") {
		t.Error(got)
	}
}
