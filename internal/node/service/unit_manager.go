package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// askTimeout bounds each question to systemd, so that a bus that hangs blocks no start.
const askTimeout = 5 * time.Second

// ask runs one of systemd's own clients. Its output may hold tokens, so no error has any of it.
func ask(client string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, client, args...)
	cmd.WaitDelay = time.Second
	return cmd.Output()
}

// runningUnits returns the services that run or are starting. It finds the
// instances of a template that were started without being enabled.
func runningUnits() []string {
	out, _ := ask("systemctl", "list-units", "--type=service", "--state=active,activating,reloading", "--plain", "--no-legend", "--full")
	var names []string
	for line := range strings.Lines(string(out)) {
		first, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name, isService := strings.CutSuffix(first, unitSuffix); isService {
			names = append(names, name)
		}
	}
	return names
}

// showUnit returns what systemctl says of a unit. That works without a bus, but loses a command's quotes.
func showUnit(name string) map[string]string {
	const wanted = "LoadState,ActiveState,UnitFileState,InvocationID,NeedDaemonReload,FragmentPath"
	out, _ := ask("systemctl", "show", "--property="+wanted, "--", name+unitSuffix)
	properties := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[key] = value
	}
	return properties
}

// askUnit returns a unit as systemd has loaded it, which is how it starts next.
// onDisk is the same unit from its files, which says where each setting is
// written. It also stands in where there is no bus, or systemd is older than 243.
func askUnit(onDisk unit) unit {
	shown := showUnit(onDisk.name)
	if shown["LoadState"] != "loaded" {
		return onDisk
	}
	isRunning := slices.Contains([]string{"active", "activating", "reloading"}, shown["ActiveState"])
	switch {
	case isRunning && shown["InvocationID"] != "" && shown["InvocationID"] == os.Getenv("INVOCATION_ID"):
		onDisk.use = distro.Calling
	case isRunning:
		onDisk.use = distro.Running
	}
	// The manager reads no file that the unit does not name.
	onDisk.namesFiles = true
	if onDisk.file == "" {
		onDisk.file = shown["FragmentPath"]
	}
	const changed = "its files have changed since systemd read them, and `systemctl daemon-reload` is due"
	isStale := shown["NeedDaemonReload"] == "yes"
	loaded, err := loadedUnit(onDisk)
	if err != nil {
		if isStale {
			onDisk.doubt = changed
		}
		return onDisk
	}
	// A start that is under way uses what is loaded. Before a later one, anyone may reload.
	if isStale && !isRunning && !loaded.startsLike(onDisk) {
		loaded.doubt = changed
	}
	return loaded
}

func (u unit) startsLike(other unit) bool {
	sameWords := func(a, b commandLine) bool { return slices.Equal(a.words, b.words) }
	sameValue := func(a, b distro.Setting) bool { return a.Name == b.Name && a.Value == b.Value }
	return slices.EqualFunc(u.commands, other.commands, sameWords) &&
		slices.Equal(u.environmentFiles, other.environmentFiles) &&
		slices.EqualFunc(lastOfEach(u.environment), lastOfEach(other.environment), sameValue)
}

// lastOfEach returns the winning setting of each variable, by name.
func lastOfEach(variables []distro.Setting) []distro.Setting {
	return settingsOf(environmentOf(variables))
}

// loadedUnit asks over D-Bus, which keeps the words of a command apart.
func loadedUnit(onDisk unit) (unit, error) {
	var commands, files [][]json.RawMessage
	var environment, unset, inherited []string
	var dir string
	err := getProperties(unitObject(onDisk.name), "Service",
		[]string{"ExecStartEx", "EnvironmentFiles", "Environment", "UnsetEnvironment", "WorkingDirectory"},
		&commands, &files, &environment, &unset, &dir)
	if err != nil {
		return unit{}, err
	}
	if err := getProperties("/org/freedesktop/systemd1", "Manager", []string{"Environment"}, &inherited); err != nil {
		return unit{}, err
	}
	loaded := onDisk
	loaded.unset = unset
	loaded.dir = workingDirectory(dir)
	loaded.environment = attribute(environment, onDisk.environment, onDisk.file)
	loaded.inherited = attribute(inherited, onDisk.inherited, "systemd's own environment")
	for _, variable := range onDisk.inherited {
		if strings.HasSuffix(variable.Name, "_DIRECTORY") {
			loaded.inherited = append(loaded.inherited, variable)
		}
	}
	var commandsErr, filesErr error
	loaded.commands, commandsErr = decodeCommands(commands, onDisk)
	loaded.environmentFiles, filesErr = decodeEnvironmentFiles(files)
	return loaded, errors.Join(commandsErr, filesErr)
}

func decodeCommands(commands [][]json.RawMessage, onDisk unit) ([]commandLine, error) {
	file := onDisk.file
	if len(onDisk.commands) > 0 {
		file = onDisk.commands[0].file
	}
	var lines []commandLine
	for _, fields := range commands {
		var program string
		var words, flags []string
		if err := decodeEach(fields, &program, &words, &flags); err != nil {
			return nil, err
		}
		lines = append(lines, commandLine{
			file:      file,
			words:     slices.Concat([]string{program}, words[min(1, len(words)):]),
			isLiteral: slices.Contains(flags, "no-env-expand"),
		})
	}
	return lines, nil
}

func decodeEnvironmentFiles(files [][]json.RawMessage) ([]string, error) {
	var patterns []string
	for _, fields := range files {
		var pattern string
		var isOptional bool
		if err := decodeEach(fields, &pattern, &isOptional); err != nil {
			return nil, err
		}
		if isOptional {
			pattern = "-" + pattern
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// attribute gives each NAME=VALUE the file that last sets that name, or else fallback.
func attribute(assignments []string, onDisk []distro.Setting, fallback string) []distro.Setting {
	written := environmentOf(onDisk)
	var variables []distro.Setting
	for _, assignment := range assignments {
		name, _, _ := strings.Cut(assignment, "=")
		file := fallback
		if value, found := written[name]; found {
			file = value.File
		}
		variables = appendVariable(variables, assignment, file)
	}
	return variables
}

// getProperties decodes the named properties of one of systemd's objects, in their order.
func getProperties(object, kind string, names []string, into ...any) error {
	const systemd = "org.freedesktop.systemd1"
	out, err := ask("busctl", slices.Concat([]string{"--json=short", "get-property", systemd, object, systemd + "." + kind}, names)...)
	if err != nil {
		return err
	}
	var values []json.RawMessage
	for line := range bytes.Lines(out) {
		var property struct{ Data json.RawMessage }
		if err := json.Unmarshal(line, &property); err != nil {
			return err
		}
		values = append(values, property.Data)
	}
	return decodeEach(values, into...)
}

func decodeEach(values []json.RawMessage, into ...any) error {
	if len(values) < len(into) {
		return errors.New("systemd's answer is too short")
	}
	for i, target := range into {
		if err := json.Unmarshal(values[i], target); err != nil {
			return err
		}
	}
	return nil
}

// unitObject returns a unit's path on the bus, in which all but letters and later digits is escaped.
func unitObject(name string) string {
	var label strings.Builder
	for i, char := range []byte(name + unitSuffix) {
		isLetter := 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z'
		isDigit := '0' <= char && char <= '9'
		if isLetter || isDigit && i > 0 {
			label.WriteByte(char)
		} else {
			fmt.Fprintf(&label, "_%02x", char)
		}
	}
	return "/org/freedesktop/systemd1/unit/" + label.String()
}
