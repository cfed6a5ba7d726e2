package image_test

import (
	"fmt"
	"regexp"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
)

// The real distributions' signs are tested in package drivers.
func TestSignsAreAllThatADistributionNeeds(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----"
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"var/lib/x/join":      "",
		"var/lib/x/bin/key":   key,
		"var/lib/x/raft/log":  "",
		"usr/moved/x.mark":    "",
		"usr/moved/z.pem":     key,
		"etc/x/empty":         "",
		"etc/x/config":        "secret=1",
		"etc/other/config":    "secret=1",
		"home/me/notes":       "XTOKEN",
		"usr/share/doc/notes": "XTOKEN",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	findings, err := image.Check(t.Context(), distro.Disk{FS: files}, image.Options{Allow: []string{"/opt"}}, image.Signs{
		Findings:       []image.Finding{{Path: "/etc/unit", What: "flag"}, {Path: "/opt/unit", What: "allowed"}},
		DataDirs:       []string{"/var/lib/x"},
		DataDirMarkers: []string{"x.mark"},
		Datastores:     []string{"raft"},
		Programs:       []*regexp.Regexp{regexp.MustCompile("^bin/")},
		Paths:          []image.Sign{image.Pattern("by path", "/empty$")},
		DataPaths:      []image.Sign{image.Pattern("by name", "^join$")},
		Placeholders:   []string{"/etc/x/empty"},
		Places:         []*regexp.Regexp{regexp.MustCompile("^/etc/x/")},
		Content:        []image.Sign{image.Pattern("by content", "secret=")},
		Unmistakable:   []image.Sign{image.Pattern("anywhere", "XTOKEN")},
	})
	const want = "[{/etc/unit flag} {/etc/x/config by content} {/home/me/notes anywhere} {/usr/moved/z.pem private key} {/var/lib/x/join by name} {/var/lib/x/raft datastore}]"
	if got := fmt.Sprint(findings); got != want || err != nil {
		t.Errorf("got %s (%v)", got, err)
	}
}
