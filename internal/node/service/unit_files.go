package service

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// unitDirs is where systemd looks for units, the winning place first.
var unitDirs = []string{
	"/etc/systemd/system.control",
	"/run/systemd/system.control",
	"/run/systemd/transient",
	"/run/systemd/generator.early",
	"/etc/systemd/system",
	"/etc/systemd/system.attached",
	"/run/systemd/system",
	"/run/systemd/system.attached",
	"/run/systemd/generator",
	"/usr/local/lib/systemd/system",
	"/usr/lib/systemd/system",
	"/lib/systemd/system",
	"/run/systemd/generator.late",
}

// unitFiles is an index of a disk's systemd services. Its names have no ".service".
type unitFiles struct {
	disk distro.Disk
	// files has each name's files, the winning one first.
	files map[string][]string
	// dropInDirs has the paths of the directories of each name, such as "k3s.service.d".
	dropInDirs map[string][]string
	// wanted has the names that another unit pulls in, which is what enabling does.
	wanted map[string]bool
	// aliases has the real name of each name that is a link to another.
	aliases   map[string]string
	inherited []distro.Setting
}

func indexUnits(disk distro.Disk) unitFiles {
	index := unitFiles{
		disk:       disk,
		files:      map[string][]string{},
		dropInDirs: map[string][]string{},
		wanted:     map[string]bool{},
		aliases:    map[string]string{},
		inherited:  defaultEnvironment(disk),
	}
	for _, dir := range unitDirs {
		for _, entry := range list(disk, dir) {
			index.add(path.Join(dir, entry))
		}
	}
	for name, files := range index.files {
		target := followLinks(disk, files[0])
		other, isService := strings.CutSuffix(path.Base(target), unitSuffix)
		isOwnTemplate := other == templateOf(name)
		if isService && other != name && !isOwnTemplate && index.files[other] != nil {
			index.aliases[name] = other
		}
	}
	return index
}

func (x unitFiles) add(file string) {
	base := path.Base(file)
	switch path.Ext(base) {
	case unitSuffix:
		name := strings.TrimSuffix(base, unitSuffix)
		x.files[name] = append(x.files[name], file)
	case ".d":
		x.dropInDirs[base] = append(x.dropInDirs[base], file)
	case ".wants", ".requires", ".upholds":
		for _, entry := range list(x.disk, file) {
			if name, isService := strings.CutSuffix(entry, unitSuffix); isService {
				x.wanted[name] = true
			}
		}
	}
}

// names returns every service once, with the instances that are enabled or have drop-ins.
func (x unitFiles) names() []string {
	names := slices.Concat(slices.Collect(maps.Keys(x.files)), slices.Collect(maps.Keys(x.wanted)))
	for dir := range x.dropInDirs {
		if name, isService := strings.CutSuffix(dir, unitSuffix+".d"); isService {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return x.aliases[name] != "" || !x.has(name) })
	slices.Sort(names)
	return slices.Compact(names)
}

func (x unitFiles) has(name string) bool {
	return x.files[name] != nil || x.files[templateOf(name)] != nil
}

// templateOf returns "a@" for "a@b", and "" for a name that is no instance.
func templateOf(name string) string { return name[:strings.Index(name, "@")+1] }

// read returns a unit as systemd would load it. A masked one has what unmasking would bring back.
func (x unitFiles) read(name string) unit {
	u := unit{name: name, use: distro.Installed, inherited: slices.Clone(x.inherited)}
	names := []string{name}
	for _, alias := range slices.Sorted(maps.Keys(x.aliases)) {
		if x.aliases[alias] == name {
			names = append(names, alias)
		}
	}
	if slices.ContainsFunc(names, func(name string) bool { return x.wanted[name] }) {
		u.use = distro.Enabled
	}
	for _, file := range slices.Concat(x.files[name], x.files[templateOf(name)]) {
		if !x.isMask(file) {
			u.file = followLinks(x.disk, file)
			x.applyFile(&u, u.file)
			break
		}
		u.use = distro.Masked
	}
	for _, file := range x.dropIns(names) {
		if !x.isMask(file) {
			x.applyFile(&u, file)
		}
	}
	return u
}

func (x unitFiles) isMask(file string) bool {
	target := followLinks(x.disk, file)
	info, err := x.disk.Stat(target)
	return target == "/dev/null" || err == nil && info.Size() == 0
}

func (x unitFiles) applyFile(u *unit, file string) {
	text, err := x.disk.ReadIfPresent(followLinks(x.disk, file))
	if err != nil {
		u.doubt = "one of its files cannot be read (" + err.Error() + ")"
	}
	for _, d := range parseUnit(text) {
		if d.section == "Service" {
			u.apply(d, file)
		}
		// This is how user data keeps the service of the other role from starting.
		forbidding, isNegated := strings.CutPrefix(d.value, "!")
		if d.key == "ConditionPathExists" && isNegated && x.disk.Exists(forbidding) {
			u.use = distro.Masked
		}
	}
}

// dropIns returns a unit's drop-ins in the order of their names. Of those with the
// same name, the one in the winning place counts, and there the most specific one.
func (x unitFiles) dropIns(names []string) []string {
	var dirs []string
	for _, name := range names {
		var own []string
		for _, owner := range dropInOwners(name) {
			own = append(own, x.dropInDirs[owner+unitSuffix+".d"]...)
		}
		slices.SortStableFunc(own, func(a, b string) int {
			return slices.Index(unitDirs, path.Dir(a)) - slices.Index(unitDirs, path.Dir(b))
		})
		dirs = append(dirs, own...)
	}
	return configFiles(x.disk, append(dirs, x.dropInDirs["service.d"]...))
}

// dropInOwners returns "a-b@c", "a-b@" and "a-" for "a-b@c".
func dropInOwners(name string) []string {
	owners := []string{name}
	if template := templateOf(name); template != "" {
		owners = append(owners, template)
	}
	prefix, _, _ := strings.Cut(name, "@")
	for i := len(prefix) - 2; i > 0; i-- {
		if prefix[i] == '-' {
			owners = append(owners, prefix[:i+1])
		}
	}
	return owners
}

// configFiles returns the *.conf of dirs by name, each from the first directory that has it.
func configFiles(disk distro.Disk, dirs []string) []string {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		for _, entry := range list(disk, dir) {
			if path.Ext(entry) == ".conf" && !strings.HasPrefix(entry, ".") {
				byName[entry] = path.Join(dir, entry)
			}
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files
}

// defaultEnvironment returns the variables that the manager's configuration gives every service.
func defaultEnvironment(disk distro.Disk) []distro.Setting {
	var dirs []string
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
		dirs = append(dirs, dir+"/systemd/system.conf.d")
	}
	var variables []distro.Setting
	for _, file := range slices.Concat([]string{"/etc/systemd/system.conf"}, configFiles(disk, dirs)) {
		text, _ := disk.Read(file) // most machines have none, and systemd goes on without
		for _, d := range parseUnit(text) {
			if d.section != "Manager" || d.key != "DefaultEnvironment" {
				continue
			}
			if d.value == "" {
				variables = nil
			}
			for _, word := range splitWords(d.value, cEscapes) {
				variables = appendVariable(variables, expandSpecifiers(word, "", file), file)
			}
		}
	}
	return variables
}

// list returns the names in a directory, and none for one that cannot be read.
func list(disk distro.Disk, dir string) []string {
	entries, _ := fs.ReadDir(disk.FS, path.Join(".", dir))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// followLinks returns the path at the end of a chain of links, whether or not anything is there.
func followLinks(disk distro.Disk, file string) string {
	const maxLinks = 16
	for range maxLinks {
		target, err := fs.ReadLink(disk.FS, path.Join(".", file))
		if err != nil {
			break
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(file), target)
		}
		file = path.Clean(target)
	}
	return file
}
