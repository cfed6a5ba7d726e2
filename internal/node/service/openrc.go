package service

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service/trace"
)

// scriptDirs is where OpenRC looks for services, the winning place first.
var scriptDirs = []string{"/usr/local/etc/init.d", "/etc/init.d"}

// openRCStart is what OpenRC does to start a service, as far as its program is
// concerned. It is followed, and never run. Its arguments are the service's name,
// its script, its conf.d, and the program for a script that names none.
// See OpenRC/openrc, sh/openrc-run.sh.in and sh/supervise-daemon.sh.
const openRCStart = `
RC_SVCNAME=$1 SVCNAME=$1 RC_SERVICE=$2 RC_RUNLEVEL=default _settings=$3 _program=$4
default_start() {
	eval start-stop-daemon ${directory:+--chdir} $directory ${chroot:+--chroot} $chroot \
		${supervise_daemon_args-$start_stop_daemon_args} --exec ${command:-$_program} -- $command_args $command_args_foreground
}
start() { default_start; }
for _name in "${1%%.*}" "$1"; do
	sourcex -e "$_settings/$_name.default" || sourcex -e "$_settings/$_name"
	[ "$_name" != "$1" ] || break
done
for _file in /etc/rc.conf /etc/rc.conf.d/*.conf "$RC_SERVICE"; do sourcex -e "$_file"; done
start_pre
start
`

var (
	sourcing = regexp.MustCompile(`(?m)(^|[;\s])(\.|source|sourcex)[ \t]`)
	// refusal is how user data keeps the service of the other role from starting.
	refusal = regexp.MustCompile(`(?m)^start\(\) \{ false; \}`)
)

// openRCNames returns the services that have a script for OpenRC.
func openRCNames(disk distro.Disk) []string {
	var names []string
	for _, dir := range scriptDirs {
		names = append(names, list(disk, dir)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return openRCScript(disk, name) == "" })
}

// openRCScript returns a service's script, or "". A script for another init system is none.
func openRCScript(disk distro.Disk, name string) string {
	for _, dir := range scriptDirs {
		file := path.Join(dir, name)
		info, err := disk.Stat(file)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		line := trace.FirstLine(disk, file)
		if line == "" || strings.Contains(line, "openrc-run") || strings.Contains(line, "runscript") {
			return file
		}
	}
	return ""
}

// readOpenRC returns an OpenRC service. usual has the variables that count if its
// script loads no file. program is for a script that names none, and may be empty.
func (f *Finder) readOpenRC(name, script, program string, usual []distro.Setting) definition {
	settingsDir := path.Join(path.Dir(script), "../conf.d")
	text, _ := f.disk.Read(script) // following the script notes a failure
	settings, _ := f.disk.Read(path.Join(settingsDir, name))
	d := definition{name: name, file: script, use: f.openRCUse(name), text: text + settings, isOpenRC: true}
	if !sourcing.MatchString(text) {
		// OpenRC passes on only what conf.d exports, which following it finds.
		d.variables = slices.DeleteFunc(slices.Clone(usual), func(v distro.Setting) bool { return path.Dir(v.File) == settingsDir })
	}
	d.env = environmentOf(d.variables)
	steps := openRCStart
	if refusal.MatchString(settings) {
		d.use = distro.Masked
		steps += "default_start"
	}
	start := trace.Process{Env: d.env}
	for _, text := range []string{"sh", "-c", steps, "openrc-run", name, script, settingsDir, program} {
		start.Args = append(start.Args, trace.Word{Text: text, File: script})
	}
	d.processes = []trace.Process{start}
	return d
}

func (f *Finder) openRCUse(name string) distro.Use {
	isEnabled := slices.ContainsFunc(list(f.disk, "/etc/runlevels"), func(level string) bool {
		return slices.Contains(list(f.disk, path.Join("/etc/runlevels", level)), name)
	})
	switch {
	case f.isLive && os.Getenv("RC_SVCNAME") == name:
		return distro.Calling
	case f.isLive && slices.Contains(list(f.disk, "/run/openrc/started"), name):
		return distro.Running
	case isEnabled:
		return distro.Enabled
	}
	return distro.Installed
}
