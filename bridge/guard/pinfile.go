package guard

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"mcp-bridge/framing"
)

const pinVersion = "1"

// pinned holds the accepted definitions by name, in canonical form.
type pinned map[string]framing.JSON

// A Drift is how one tool differs from its pin.
type Drift struct {
	Tool    string
	Kind    string   // "new", "changed" or "removed"
	Changes []string // for "changed": each place, with its old and new value; safe to print
}

func (d Drift) String() string {
	if d.Kind == "changed" {
		return fmt.Sprintf("the tool %.200q has changed: %s", d.Tool, strings.Join(d.Changes, "; "))
	}
	return fmt.Sprintf("the tool %.200q is %s", d.Tool, d.Kind)
}

// ComparePins says how tools differ from the pin file at path. If there is no such file,
// its error is fs.ErrNotExist.
func ComparePins(path string, tools []framing.JSON) ([]Drift, error) {
	pins, err := readPins(path)
	if err != nil {
		return nil, err
	}
	var drifts []Drift
	removed := maps.Clone(pins)
	for _, definition := range tools {
		t := newTool(definition)
		if drift, drifted := pins.compare(t); drifted {
			drifts = append(drifts, drift)
		}
		delete(removed, t.name)
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		drifts = append(drifts, Drift{Tool: name, Kind: "removed"})
	}
	return drifts, nil
}

func (p pinned) compare(t *tool) (Drift, bool) {
	switch pin, ok := p[t.name]; {
	case !ok:
		return Drift{Tool: t.name, Kind: "new"}, true
	case pin != t.canonical():
		return Drift{Tool: t.name, Kind: "changed", Changes: changes("", pin, t.canonical(), 0)}, true
	}
	return Drift{}, false
}

// changes lists the differences between before and after. It shows values in full, since the harmful
// part of a description is often at its end.
func changes(pointer string, before, after framing.JSON, depth int) (found []string) {
	if before == after {
		return nil
	}
	if before.IsObject() && after.IsObject() && depth < maxNesting {
		was, is := maps.Collect(before.Members()), maps.Collect(after.Members())
		keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			found = append(found, changes(pointer+"/"+key, was[key], is[key], depth+1)...)
		}
	}
	if found != nil {
		return found
	}
	show := func(value framing.JSON) string { return showHidden(cmp.Or(string(value), "absent")) }
	return []string{fmt.Sprintf("%+q was %s and is %s", pointer, show(before), show(after))}
}

// AcceptPins writes tools to the pin file at path. A running bridge notices the change. If the file at
// path is not a pin file, AcceptPins fails and leaves it alone.
func AcceptPins(path string, tools []framing.JSON) error {
	if err := checkPinFile(path); err != nil {
		return err
	}
	return writePins(path, tools)
}

func writePins(path string, tools []framing.JSON) error {
	var text bytes.Buffer
	file := framing.Object("version", pinVersion, "tools", framing.Array(byName(slices.Clone(tools))...))
	_ = json.Indent(&text, []byte(file), "", "  ") // it is valid
	return atomic.WriteFile(path, strings.NewReader(showHidden(text.String())+"\n"))
}

// createPins writes a new pin file, or fails with fs.ErrExist if another process did so first. It
// makes a hard link because that, unlike a rename, never replaces a file.
func createPins(path string, tools []framing.JSON) error {
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := writePins(draft, tools); err != nil {
		return err
	}
	return os.Link(draft, path)
}

func readPins(path string) (pinned, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	_ = json.Compact(&text, bytes.TrimPrefix(data, []byte("\uFEFF"))) // on a fault it writes nothing
	file := framing.JSON(text.String())
	if !file.Get("version").IsNumber() || !file.Get("tools").IsArray() {
		return nil, framing.Failf("%s is not a pin file", path).WithHint("name a file that does not exist yet, and the bridge will write it")
	}
	if version := file.Get("version"); version != pinVersion {
		return nil, framing.Failf("%s is a pin file of version %s, and this program reads version %s", path, version, pinVersion).
			WithHint("update mcp-bridge")
	}
	pins := pinned{}
	for definition := range file.Get("tools").Items() {
		t := newTool(definition)
		pins[t.name] = t.canonical()
	}
	return pins, nil
}

// checkPinFile returns an error unless path is a pin file, or an unused name in a folder that exists.
func checkPinFile(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return framing.Failf("find the folder of the pin file: %w", err).WithHint("create it, or choose another path")
	}
	if _, err := readPins(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// pinPath gives each named server a file of its own: pins.json becomes pins.NAME.json.
func pinPath(path, server string) string {
	if server == "" {
		return path
	}
	extension := filepath.Ext(path)
	return strings.TrimSuffix(path, extension) + "." + url.QueryEscape(server) + extension
}
