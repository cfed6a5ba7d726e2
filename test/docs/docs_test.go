// Package docs_test checks the manual's links and its length.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// maxGuideWords keeps the guides short enough to be read. Words are counted as wc -w does.
const maxGuideWords = 18200

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	htmlAnchor = regexp.MustCompile(`<a (?:id|name)="([^"]+)"`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestRelativeLinksLeadSomewhere(t *testing.T) {
	root := rig.Repository(t)
	checked := 0
	for _, page := range pagesIn(t, root) {
		text := inlineCode.ReplaceAllString(withoutCodeBlocks(t, page), "")
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := match[1]
			if strings.Contains(target, ":") {
				continue // a URL
			}
			checked++
			if fault := faultOf(t, page, target); fault != "" {
				t.Errorf("%s links to %s, %s", strings.TrimPrefix(page, root+"/"), target, fault)
			}
		}
	}
	if checked == 0 {
		t.Error("no link was found")
	}
}

func TestTheGuidesStayShort(t *testing.T) {
	words := 0
	for _, page := range pagesIn(t, filepath.Join(rig.Repository(t), "docs/guides")) {
		words += len(strings.Fields(read(t, page)))
	}
	if words == 0 || words > maxGuideWords {
		t.Errorf("docs/guides has %d words, and may have at most %d", words, maxGuideWords)
	}
}

// faultOf says what is wrong with a link on page, or returns "".
func faultOf(t *testing.T, page, target string) string {
	t.Helper()
	relative, anchor, _ := strings.Cut(target, "#")
	path := page
	if relative != "" {
		path = filepath.Join(filepath.Dir(page), relative)
	}
	info, err := os.Stat(path)
	if err != nil {
		return "which does not exist"
	}
	if info.IsDir() {
		path = filepath.Join(path, "README.md")
	}
	if anchor != "" && !slices.Contains(anchorsOf(t, path), anchor) {
		return "which has no such heading"
	}
	return ""
}

// anchorsOf names a page's headings as GitHub does, except for those that repeat.
func anchorsOf(t *testing.T, page string) []string {
	t.Helper()
	text := withoutCodeBlocks(t, page)
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		words := notInSlug.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	for _, match := range htmlAnchor.FindAllStringSubmatch(text, -1) {
		anchors = append(anchors, match[1])
	}
	return anchors
}

// pagesIn returns the Markdown files below dir. Hidden folders hold tools and caches.
func pagesIn(t *testing.T, dir string) []string {
	t.Helper()
	var pages []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir
		case filepath.Ext(path) == ".md":
			pages = append(pages, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

func withoutCodeBlocks(t *testing.T, page string) string {
	t.Helper()
	return fencedCode.ReplaceAllString(read(t, page), "")
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
