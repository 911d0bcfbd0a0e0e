package guard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"mcp-bridge/framing"
)

// auditVersion1 was hashed by another program, from the description in docs/guards.md.
const auditVersion1 = `{"mcpBridgeAudit":1,"event":"call","invocationId":"A","time":"2027-01-02T09:00:00.000Z","identity":"","tool":"say","arguments":{"text":"hi"},"hash":"88f62b70752972437be5811ade5c51b3f7fce244ec6b753205a4fe74a5b494d3"}
{"mcpBridgeAudit":1,"event":"result","invocationId":"A","time":"2027-01-02T09:00:00.002Z","identity":"","tool":"say","durationMs":2.000,"outcome":"ok","result":{"content":[]},"hash":"3b0895ed26eb2d78266a7f87def1f82935faa041f42db6dcfbdbd8c34381dd3f"}
`

const pinsVersion1 = `{
  "version": 1,
  "tools": [
    {"name": "gone", "inputSchema": {"type": "object"}},
    {"name": "say", "description": "Says it.", "inputSchema": {"type": "object", "maximum": 9007199254740993}}
  ]
}
`

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// extend adds a record to a log with this content, and verifies the whole.
func extend(t *testing.T, content string) AuditSummary {
	t.Helper()
	path := fileWith(t, content)
	log, err := openAudit(path)
	if err != nil {
		t.Fatal(err)
	}
	defer log.close()
	if err := log.append([]framing.JSON{"event", `"call"`}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	summary, err := VerifyAudit(strings.NewReader(string(text)))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return summary
}

func TestAuditVersion1GoesOn(t *testing.T) {
	if got := extend(t, auditVersion1); got.Records != 3 || got.Torn != nil || !IsAuditLog([]byte(auditVersion1[:64])) {
		t.Errorf("got %+v", got)
	}
}

func TestAuditSurvivesACutAtEveryByte(t *testing.T) {
	for cut := range len(auditVersion1) {
		kept := auditVersion1[:cut]
		whole := strings.Count(auditVersion1[:cut+1], "\n")
		if got := extend(t, kept); got.Records != whole+1 || len(got.Torn) > 1 {
			t.Fatalf("cut at %d: got %+v, want %d records", cut, got, whole+1)
		}
	}
	long := auditVersion1 + recordStart + `"arguments":"` + strings.Repeat("x", 100_000)
	if got := extend(t, long); got.Records != 3 || !slices.Equal(got.Torn, []int{3}) {
		t.Errorf("after a long torn line: got %+v", got)
	}
}

func TestAuditShowsEdits(t *testing.T) {
	first, second, _ := strings.Cut(auditVersion1, "\n")
	for name, c := range map[string]struct{ log, want string }{
		"edited":           {strings.Replace(auditVersion1, `"hi"`, `"ho"`, 1), "line 1 breaks"},
		"edited last":      {strings.Replace(auditVersion1, `"ok"`, `"refused"`, 1), "line 2 breaks"},
		"removed":          {second, "line 1 breaks"},
		"moved":            {second + first, "line 1 breaks"},
		"repeated":         {auditVersion1 + second, "line 3 breaks"},
		"dressed as torn":  {first[:50] + "\n" + second, "line 2 breaks"},
		"member added":     {strings.TrimSuffix(first, "}") + `,"tool":"other"}`, "line 1 breaks"},
		"inserted":         {first + "\nhello\n" + second, "line 2 is not"},
		"of later version": {strings.Replace(first, ":1,", ":2,", 1), "version 1"},
	} {
		if _, err := VerifyAudit(strings.NewReader(c.log)); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestPinsVersion1(t *testing.T) {
	same := framing.JSON(`{"inputSchema":{"maximum":9007199254740993,"type":"object"},"description":"Says \u0069t.","name":"say"}`)
	changed := same.With("description", framing.Quote("Says it.\U000E0041\x1b"))
	for _, content := range []string{pinsVersion1, "\uFEFF" + strings.ReplaceAll(pinsVersion1, "\n", "\r\n")} {
		path := fileWith(t, content)
		drifts, err := ComparePins(path, []framing.JSON{same, changed, `{"name":"extra"}`})
		want := `[the tool "say" has changed: "/description" was "Says it." and is "Says it.\udb40\udc41\u001b" ` +
			`the tool "extra" is new the tool "gone" is removed]`
		if got := fmt.Sprint(drifts); got != want || err != nil {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
		if err := AcceptPins(path, []framing.JSON{changed}); err != nil {
			t.Fatal(err)
		}
		if drifts, err := ComparePins(path, []framing.JSON{changed}); drifts != nil || err != nil {
			t.Errorf("after accepting: %v, %v", drifts, err)
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	for _, content := range []string{"notes\n", `{"mcpServers":{}}`, `{"version":2,"tools":[]}`, pinsVersion1[:60]} {
		path := fileWith(t, content)
		if _, err := openAudit(path); err == nil {
			t.Errorf("%q was taken for an audit log", content)
		}
		if err := AcceptPins(path, nil); err == nil {
			t.Errorf("%q was taken for a pin file", content)
		}
		if err := createPins(path, nil); !errors.Is(err, fs.ErrExist) {
			t.Errorf("first use of an existing file: %v", err)
		}
		if now, _ := os.ReadFile(path); string(now) != content {
			t.Errorf("%q became %q", content, now)
		}
	}
}

func TestMaskIgnoresAnyPunctuationInAKey(t *testing.T) {
	if got := maskSecrets(`{"api:key":"a","private/key":"b"}`, 0); got != `{"api:key":"<secret>","private/key":"<secret>"}` {
		t.Errorf("got %s", got)
	}
}

func TestTheCommandThatAcceptsPinsCanBePasted(t *testing.T) {
	for path, want := range map[string]string{"pins.json": "pins.json", "My $Files/Ada's.json": `'My $Files/Ada'\''s.json'`} {
		p := pins{path: path, target: "URL"}
		if got := p.acceptCommand(); got != "mcp-bridge check --pin-tools "+want+" --accept URL" {
			t.Errorf("got %s", got)
		}
	}
}

func TestAnAuditLogThatCannotBeReadToItsEndDoesNotPass(t *testing.T) {
	broken := errors.New("the disk failed")
	if _, err := VerifyAudit(io.MultiReader(strings.NewReader(auditVersion1), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestADeviceIsNoAuditLog(t *testing.T) {
	if _, err := openAudit(os.DevNull); err == nil {
		t.Error("it was opened")
	}
}
